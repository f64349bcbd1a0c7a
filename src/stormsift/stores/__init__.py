"""Where results go: the same tables in DuckDB and PostgreSQL."""
