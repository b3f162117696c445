"""What a worker does with a job: one module per kind, and their table in `kinds.py`.

A job runs in stages that each commit their result, so a later attempt skips those that are done.
"""
