"""Commands that start, list, wait for and cancel jobs."""
