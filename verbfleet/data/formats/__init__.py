"""Reading users' files: delimited text, JSON, Parquet and workbooks."""
