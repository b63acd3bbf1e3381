"""A Celery worker fleet that runs data recipes."""
