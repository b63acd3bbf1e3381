"""Datasets, which are typed tables in Parquet files, and the SQL that DuckDB runs on them."""
