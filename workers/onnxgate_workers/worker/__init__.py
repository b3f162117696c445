"""The worker process: its Celery app, its loop over jobs, and its housekeeping."""
