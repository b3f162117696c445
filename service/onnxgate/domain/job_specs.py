"""What a job is to do, as it is stored, and what a worker is told about versions."""

import hashlib
import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from onnxgate.domain.base import Record
from onnxgate.domain.goldens import GoldenMode
from onnxgate.domain.policy import Policy
from onnxgate.domain.steps import Rename, StandardizeNames, Step


class GoldensSpec(Record):
    upload: str | None
    """None stands for generated inputs, or for the stored ones when re-recording."""
    mode: GoldenMode


class JobSpec(Record):
    """A job does the parts that are present, in this order."""

    upload: str | None = None
    goldens: GoldensSpec | None = None
    steps: list[Step] = []
    dry_run: bool = False
    export: str | None = None
    description: str | None = None
    tags: dict[str, str] = {}
    metrics: dict[str, float] = {}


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
