"""Alembic migrations. Each only adds, so that workers of an older release keep running."""
