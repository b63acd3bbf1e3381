"""A thin Celery task per verb."""
