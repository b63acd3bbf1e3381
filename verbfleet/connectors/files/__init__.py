"""Folders and S3 buckets: the files at a path, and a file that appears all at once."""
