"""Publishing: when an alias may move, and the requests that move it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from onnxgate.domain.approvals import Rejection
from onnxgate.domain.base import (
    MAX_INTEGER,
    Document,
    Record,
    Text,
    VersionNumber,
)
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.errors import Reason, counted
from onnxgate.domain.reports import CheckResult, Verdict, blocking

APPROVAL_REQUIRED = "approval_required"
#: Obstacles that running the gate again may remove.
FIXED_BY_CHECKING = frozenset({"stale_report", "no_report"})


@dataclass(frozen=True)
class VersionState:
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
class AliasState:
    alias: str
    serving: int | None
    breaking_changes: Sequence[str]
    approvals_needed: int


def obstacles(state: VersionState, to: AliasState, *, allow_breaking: bool) -> Iterator[Reason]:
    """Yield every reason why a version may not be published."""
    version = f"Version {state.number}"
    for number, reason in state.withdrawals:
        same_bytes = "" if number == state.number else f" has the bytes of version {number}, which"
        yield Reason("withdrawn", f"{version}{same_bytes} was withdrawn: {reason}")
    for rejection in state.rejections:
        comment = f" ({rejection.comment})" if rejection.comment else ""
        yield Reason(
            "rejected",
            f"{rejection.actor} rejected version {rejection.version}{comment}. That blocks it and "
            "its descendants until an approver lifts it.",
        )
    yield from _report_obstacles(state, version)
    if not allow_breaking:
        for change in to.breaking_changes:
            yield Reason(
                "breaking_change",
                f"Callers of version {to.serving} at `{to.alias}` would break: {change}. "
                "If they are ready, publish with `allow_breaking`.",
            )
    if state.approvals < to.approvals_needed:
        yield Reason(
            APPROVAL_REQUIRED,
            f"`{to.alias}` needs {counted(to.approvals_needed, 'approval')}, and the current "
            f"report of version {state.number} has {state.approvals}.",
        )


def awaits_only_approval(reasons: Sequence[Reason]) -> bool:
    return {reason.code for reason in reasons} == {APPROVAL_REQUIRED}


def _report_obstacles(state: VersionState, version: str) -> Iterator[Reason]:
    if state.checking:
        yield Reason("checking", f"{version} is still being checked. Wait for its job to end.")
    elif state.verdict is None:
        yield Reason("no_report", f"{version} has no report. Check it first.")
    elif state.changes:
        yield Reason(
            "stale_report",
            f"The report of version {state.number} is stale: {' and '.join(state.changes)} "
            "changed after it was made. Check the version again.",
        )
    if not state.checking:
        for check in blocking(state.checks):
            code = "check_failed" if check.outcome == "fail" else "check_error"
            yield Reason(code, f"{check.name}: {check.message}")


#: The version that the caller believes an alias serves. 0 means none.
ExpectedVersion = Annotated[int, Field(ge=0, le=MAX_INTEGER)]


class PublishRequest(Document):
    version: VersionNumber
    expected_version: ExpectedVersion | None = None
    """Refuse unless the alias serves this version now. 0 means that it must not exist yet."""
    allow_breaking: bool = False


class RollbackRequest(Document):
    expected_version: ExpectedVersion | None = None
    """Refuse unless the alias serves this version now, which makes a retry safe."""


class WithdrawRequest(Document):
    reason: Annotated[Text, StringConstraints(min_length=1)]
    rollback: bool = False
    """Roll back each alias that serves the version."""


PublicationState = Literal["published", "awaiting_approval", "refused"]


class Publication(Record):
    alias: str
    state: Extensible[PublicationState]
    reasons: list[Reason] = []


class AliasMoveView(Record):
    id: int
    alias: str
    kind: Extensible[Literal["publish", "rollback"]]
    version: int
    previous_version: int | None
    report: int | None
    breaking_changes: list[str]
    """What `allow_breaking` let through."""
    actor: str
    created_at: datetime
