"""What differs between two revisions of a policy, as `approvals.production 1 → 0`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

_ABSENT = object()


def policy_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Both are documents as they were written, so a default that applies is `not set`."""
    return list(_changes((), old, new))


def _changes(path: tuple[str, ...], old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    before, after = _entries(old), _entries(new)
    if before is None or after is None or not (before or after):
        yield f"{'.'.join(path)} {_text(old)} → {_text(new)}"
        return
    for key in before | after:
        yield from _changes((*path, key), before.get(key, _ABSENT), after.get(key, _ABSENT))


def _entries(value: Any) -> dict[str, Any] | None:
    """None for what is shown whole: a single value, or a list of them."""
    if value is _ABSENT:
        return {}
    if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        return {str(place): each for place, each in enumerate(value)}
    return value if isinstance(value, dict) else None


def _text(value: Any) -> str:
    return "not set" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
