"""Redis: the Celery app, the step cache and the embedded broker."""
