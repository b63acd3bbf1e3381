"""The SQL database: its tables, and a module for the queries on each."""
