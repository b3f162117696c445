"""Celery workers: claim a job, run the engine in a limited child, record the result."""
