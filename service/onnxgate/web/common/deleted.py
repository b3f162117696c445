"""Tell templates what was deleted, so that they mark it and do not link to it."""

from flask import g

from onnxgate.api.common.context import current_registry
from onnxgate.registry.catalog.versions import deleted_versions


def is_deleted(model: str, number: int | None = None) -> bool:
    """Whether the model or this version is gone. A request asks once for each model."""
    known: dict[str, set[int] | None] = g.setdefault("deleted_versions", {})
    if model not in known:
        known[model] = deleted_versions(current_registry(), model)
    numbers = known[model]
    return numbers is None or number in numbers
