"""A recipe, which is a list of steps: how it is stored, and when two are the same."""

import hashlib
import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from onnxgate.domain.policy import Policy
from onnxgate.domain.steps import Rename, StandardizeNames, Step


def steps_as_written(steps: Sequence[Step]) -> list[dict[str, Any]]:
    return [step.model_dump(mode="json", exclude_unset=True) for step in steps]


def leading_renames(steps: Sequence[Step]) -> list[Step]:
    """The renames that a recipe starts with, which depend on no other step."""
    return list(takewhile(lambda step: isinstance(step, Rename | StandardizeNames), steps))


def edit_origin(parent: int, steps: Sequence[Step], policy: Policy) -> str:
    """Equal for edits that must give the same child."""
    recipe = [step.model_dump(mode="json", exclude_defaults=True) for step in steps]
    follows_contract = policy.contract and any(isinstance(s, StandardizeNames) for s in steps)
    contract = policy.model_dump(mode="json", include={"contract"}) if follows_contract else None
    text = json.dumps([parent, recipe, contract], sort_keys=True)
    return f"edit:{hashlib.sha256(text.encode()).hexdigest()}"
