"""PostgreSQL and SQLite: statements, and whole tables in and out."""
