"""The interface of Python checks: a function from a `Candidate` to a `Result`.

A package names the function as an entry point of the group `onnxgate.checks`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from onnxgate.domain.signature import Signature

__all__ = ["Candidate", "Case", "Result"]


@dataclass(frozen=True, kw_only=True)
class Case:
    """A golden case, in the candidate's names. A tensor is a numpy array."""

    name: str
    inputs: Mapping[str, Any]
    outputs: Mapping[str, Any]
    """The candidate's outputs for these inputs."""
    expected: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Any] = field(default_factory=dict)
    """By output name, or under `*`."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """The version that is being checked. The check gets its own copy of all of it."""

    model_path: Path
    """`model.onnx`, with any external data beside it."""
    signature: Signature
    cases: Callable[[], Iterator[Case]]
    """Reads the golden cases one at a time, from the start on each call."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The hook's `options` in the policy."""
    metrics: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    outcome: Literal["pass", "warn", "fail"]
    message: str
    details: Mapping[str, Any] = field(default_factory=dict)
    """Figures for the report: up to 64 KiB as JSON. numpy values are converted."""
