"""Reports: what checks find, and the verdict and status that follow from it."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal

from onnxgate.domain.base import Record
from onnxgate.domain.baselines import baseline_version
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.policy import Severity
from onnxgate.domain.signature import Signature

Outcome = Literal["pass", "warn", "fail", "error", "skip"]
Verdict = Literal["passed", "failed", "error"]
Status = Literal["checking", "passed", "failed", "error", "stale", "withdrawn"]

#: The check that compares an edit with its parent.
PROOF_CHECK = "equivalence"
#: The key of a `DryRunReport` in a job's result.
DRY_RUN_REPORT = "report"


class CheckResult(Record):
    name: str
    outcome: Extensible[Outcome]
    message: str
    details: dict[str, Any] = {}
    graph: str | None = None
    """The graph that it is about, if the version has several."""


class ReportBasis(Record):
    """What a report was judged against. Baselines are by alias; None is nothing published."""

    golden_revision: int | None = None
    policy_revision: int | None = None
    baselines: dict[str, int | None] = {}
    baseline_alias: str | None = None
    """The alias that was chosen for rules with no `against`."""
    metrics: dict[str, float] | None = None
    references: dict[str, str] = {}
    """By graph, the SHA-256 of the training framework's outputs."""


def apply_severity(outcome: Outcome, severity: Severity) -> Outcome:
    """A policy can turn a failure into a warning, but never an error."""
    return "warn" if outcome == "fail" and severity == "warn" else outcome


def verdict_of(checks: Iterable[CheckResult]) -> Verdict:
    outcomes = {check.outcome for check in checks}
    if "fail" in outcomes:
        return "failed"
    return "error" if "error" in outcomes else "passed"


def blocking(checks: Iterable[CheckResult]) -> list[CheckResult]:
    return [check for check in checks if check.outcome in ("fail", "error")]


class ModelState(Record):
    """What a report made now would be judged against."""

    golden_revision: int | None
    policy_revision: int | None
    aliases: dict[str, int]


def changes_since(
    basis: ReportBasis,
    state: ModelState,
    version: int,
    metrics: Mapping[str, float],
    references: Mapping[str, str],
) -> Iterator[str]:
    """Yield what has changed under a report of `version`. Any change makes it stale."""
    if basis.golden_revision != state.golden_revision:
        yield "the goldens"
    if basis.policy_revision != state.policy_revision:
        yield "the policy"
    for against, compared in basis.baselines.items():
        # Publishing a version makes it the baseline, which must not outdate its own report.
        if baseline_version(against, state.aliases, basis.baseline_alias) not in (
            compared,
            version,
        ):
            yield f"the version at `{against}`" if against else "the published version"
    if basis.metrics is not None and basis.metrics != metrics:
        yield "its metrics"
    if basis.references != references:
        yield "its reference"


def status_of(*, withdrawn: bool, checking: bool, stale: bool, verdict: Verdict | None) -> Status:
    if withdrawn:
        return "withdrawn"
    if checking:
        return "checking"
    if verdict is None:
        return "error"  # its job ended before the gate ran
    return "stale" if stale else verdict


class ReportDraft(Record):
    """A report, before it is stored."""

    basis: ReportBasis
    checks: list[CheckResult]
    fingerprints: dict[str, str] = {}
    runtime: dict[str, Any] = {}
    graphs: dict[str, "ReportDraft"] = {}
    """If the version has several graphs: the report of each, as if it were a version."""
    kept_from: int | None = None
    """For such a graph that was not run again: the version in which it was."""
    runtime_signature: Signature | None = None
    """Stored with the version, not with the report."""


class DryRunReport(Record):
    """What the report of a dry run would say. It is kept only in the job's result."""

    checks: list[CheckResult]
    runtime: dict[str, Any]


class ReportView(ReportBasis):
    id: int
    model: str
    version: int
    digest: str
    verdict: Extensible[Verdict | None]
    """Null while a check service has yet to answer."""
    stale: bool
    checks: list[CheckResult]
    runtime: dict[str, Any]
    created_at: datetime
