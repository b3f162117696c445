"""The results of inspecting a model, and of a dry run of an edit."""

from pathlib import Path
from typing import Any

from onnxgate.domain.base import Record
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.inspection.changes import Diff
from onnxgate.domain.inspection.listing import GraphView
from onnxgate.domain.reports import CheckResult, Verdict
from onnxgate.domain.signature import Signature
from onnxgate.domain.targets import Requirements, TargetProfile, profile_of, target_faults

_MAX_SENTENCES = 10


class Advice(Record):
    """Something that would make a model easier to serve. It never blocks a version."""

    code: str
    message: str
    step: str
    """The `op` of the edit step that fixes it."""
    names: list[str]
    """The first twenty of the values or nodes that it is about."""
    count: int


class Inspection(GraphView):
    advice: list[Advice]
    target: CheckResult | None


class DryRun(Record):
    """What an edit would produce. If it changes nothing, a registry runs no checks."""

    changed: bool
    verdict: Extensible[Verdict | None]
    notes: list[str]
    """What the steps did beyond their parameters."""
    steps: list[dict[str, Any]] = []
    """The recipe as a version would record it, with what `fit` chose."""
    signature: Signature | None
    checks: list[CheckResult]
    diff: Diff | None


class LocalEdit(DryRun):
    verdict: Verdict
    signature: Signature
    diff: Diff
    files: list[Path]
    """The result's files, the graph first. A dry run has none."""


def target_check(target: str | TargetProfile, needs: Requirements) -> CheckResult:
    profile = profile_of(target)
    faults = list(target_faults(profile, needs))
    sentences = faults[:_MAX_SENTENCES] or [f"The model suits {profile.name}."]
    return CheckResult(
        name="target",
        outcome="fail" if faults else "pass",
        message=" ".join([*sentences, profile.note] if profile.note else sentences),
        details={"target": profile.name, "faults": faults},
    )
