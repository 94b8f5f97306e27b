"""The station's database, on SQLite or PostgreSQL."""
