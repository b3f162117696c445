"""A recipe, which is a list of steps: how it is stored, and when two are the same."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from onnxgate.domain.policy import Policy
from onnxgate.domain.steps import (
    Externalize,
    FittableStep,
    QuantizeStatic,
    Rename,
    StandardizeNames,
    Step,
)

#: The steps for each graph that has any.
Recipes = Mapping[str, list[Step]]
_INTERFACE = {"contract": {"inputs", "outputs"}}


def steps_as_written(steps: Sequence[Step]) -> list[dict[str, Any]]:
    return [step.model_dump(mode="json", exclude_unset=True) for step in steps]


def leading_renames(steps: Sequence[Step]) -> list[Step]:
    """The renames that a recipe starts with, which depend on no other step."""
    return list(takewhile(lambda step: isinstance(step, Rename | StandardizeNames), steps))


def searches(step: Step) -> bool:
    """Whether the step has `fit`, and so stands for one that a search has yet to choose."""
    return isinstance(step, FittableStep) and step.fit


def edit_origin(
    parent: int | str, steps: Sequence[Step], policy: Policy, goldens: str | None = None
) -> str:
    """Equal for edits that must give the same child. `goldens` is the golden set's digest.

    `parent` is a version's number or, for one of several graphs, that graph's origin.
    No version has the origin of a step with `fit`, because a version records the plain step.
    """
    recipe = [step.model_dump(mode="json", exclude_defaults=True) for step in steps]
    follows_contract = policy.contract and any(isinstance(s, StandardizeNames) for s in steps)
    contract = policy.model_dump(mode="json", include=_INTERFACE) if follows_contract else None
    calibration = [goldens] if any(isinstance(step, QuantizeStatic) for step in steps) else []
    text = json.dumps([parent, recipe, contract, *calibration], sort_keys=True)
    return f"edit:{hashlib.sha256(text.encode()).hexdigest()}"


def joint_origin(parent: int, origins: Mapping[str, str]) -> str:
    """The origin of an edit of some of several graphs, from that of each."""
    text = json.dumps([parent, dict(origins)], sort_keys=True)
    return f"edit:{hashlib.sha256(text.encode()).hexdigest()}"


def with_own_data_file(steps: Sequence[Step], graph: str) -> list[Step]:
    """Several graphs cannot all keep their weights in `model.onnx.data`."""
    return [
        step.model_copy(update={"location": f"{graph}.onnx.data"})
        if isinstance(step, Externalize) and "location" not in step.model_fields_set
        else step
        for step in steps
    ]
