"""Celery and Redis as transport."""
