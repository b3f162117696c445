"""The tables, in one module per subject. Importing any of them loads the whole schema."""

from onnxgate.store.tables import (
    auth,
    catalog,
    events,
    evidence,
    jobs,
    maintenance,
    publishing,
    webhooks,
)

__all__ = ["auth", "catalog", "events", "evidence", "jobs", "maintenance", "publishing", "webhooks"]
