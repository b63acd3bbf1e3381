"""What is kept: SQL tables, their migrations, and blobs."""
