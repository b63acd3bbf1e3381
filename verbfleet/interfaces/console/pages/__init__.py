"""A module per page, or per kind of job that has a page of its own."""
