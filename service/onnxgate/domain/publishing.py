"""When an alias may move."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onnxgate.domain.errors import Reason, counted
from onnxgate.domain.verdicts import CheckResult, Verdict, blocking

APPROVAL_REQUIRED = "approval_required"
#: Obstacles that running the gate again may remove.
CURED_BY_CHECKING = frozenset({"stale_report", "no_report"})


@dataclass(frozen=True)
class Rejection:
    version: int
    actor: str
    comment: str


@dataclass(frozen=True)
class Candidate:
    number: int
    checking: bool
    verdict: Verdict | None
    checks: Sequence[CheckResult]
    changes: Sequence[str]
    """What has changed since its report."""
    withdrawals: Sequence[tuple[int, str]]
    """(version, reason), for itself and for versions with the same bytes."""
    rejections: Sequence[Rejection]
    approvals: int


@dataclass(frozen=True)
class Destination:
    alias: str
    serving: int | None
    breaking_changes: Sequence[str]
    approvals_needed: int


def obstacles(candidate: Candidate, to: Destination, *, allow_breaking: bool) -> Iterator[Reason]:
    """Yield every reason why the candidate may not be published."""
    version = f"Version {candidate.number}"
    for number, reason in candidate.withdrawals:
        twin = "" if number == candidate.number else f" has the bytes of version {number}, which"
        yield Reason("withdrawn", f"{version}{twin} was withdrawn: {reason}")
    for rejection in candidate.rejections:
        comment = f" ({rejection.comment})" if rejection.comment else ""
        yield Reason(
            "rejected",
            f"{rejection.actor} rejected version {rejection.version}{comment}. That binds it and "
            "its descendants until an approver lifts it.",
        )
    yield from _report_obstacles(candidate, version)
    if not allow_breaking:
        for change in to.breaking_changes:
            yield Reason(
                "breaking_change",
                f"Callers of version {to.serving} at `{to.alias}` would break: {change}. "
                "If they are ready, publish with `allow_breaking`.",
            )
    if candidate.approvals < to.approvals_needed:
        yield Reason(
            APPROVAL_REQUIRED,
            f"`{to.alias}` needs {counted(to.approvals_needed, 'approval')}, and the current "
            f"report of version {candidate.number} has {candidate.approvals}.",
        )


def awaits_only_approval(reasons: Sequence[Reason]) -> bool:
    return {reason.code for reason in reasons} == {APPROVAL_REQUIRED}


def _report_obstacles(candidate: Candidate, version: str) -> Iterator[Reason]:
    if candidate.checking:
        yield Reason("checking", f"{version} is still being checked. Wait for its job to end.")
    elif candidate.verdict is None:
        yield Reason("no_report", f"{version} has no report. Check it first.")
    elif candidate.changes:
        yield Reason(
            "stale_report",
            f"The report of version {candidate.number} is stale: {' and '.join(candidate.changes)} "
            "changed after it was made. Check the version again.",
        )
    if not candidate.checking:
        for check in blocking(candidate.checks):
            code = "check_failed" if check.outcome == "fail" else "check_error"
            yield Reason(code, f"{check.name}: {check.message}")
