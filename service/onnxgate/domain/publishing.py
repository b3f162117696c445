"""Publishing: when an alias may move, and the requests that move it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints

from onnxgate.domain.base import (
    MAX_INTEGER,
    AliasName,
    Document,
    Record,
    Text,
    VersionNumber,
)
from onnxgate.domain.blocks import Blocked, worth_telling
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.errors import Reason, counted
from onnxgate.domain.reports import CheckResult, Verdict, blocking

PublicationState = Literal["published", "awaiting_approval", "refused"]

APPROVAL_REQUIRED = "approval_required"
#: Obstacles that running the gate again may remove.
FIXED_BY_CHECKING = frozenset({"stale_report", "no_report"})
#: A request that awaits approval survives these, and continues with the next report.
_TEMPORARY = FIXED_BY_CHECKING | {APPROVAL_REQUIRED, "checking"}


@dataclass(frozen=True)
class VersionState:
    number: int
    checking: bool
    verdict: Verdict | None
    checks: Sequence[CheckResult]
    changes: Sequence[str]
    """What has changed since its report."""
    blocks: Sequence[Blocked]
    """The withdrawals and rejections that this publisher may not override."""
    approvals: int
    missed_baselines: Sequence[str] = ()
    """What this publication must be compared with, and the report was not."""


@dataclass(frozen=True)
class AliasState:
    alias: str
    name_faults: Sequence[Reason]
    skipped_alias: str | None
    """The alias that should have served the version first, if it has not."""
    last_version: int | None
    breaking_changes: Sequence[str]
    approvals_needed: int


def obstacles(state: VersionState, to: AliasState, *, allow_breaking: bool) -> Iterator[Reason]:
    """Yield every reason why a version may not be published."""
    version = f"Version {state.number}"
    yield from (blocked.as_obstacle() for blocked in worth_telling(state.blocks))
    yield from to.name_faults
    if to.skipped_alias:
        yield Reason(
            "not_promoted",
            f"`{to.alias}` takes only a version that `{to.skipped_alias}` has served, and was not "
            f"rolled back from. Publish version {state.number} there first.",
        )
    yield from _report_obstacles(state, version)
    if not allow_breaking:
        for change in to.breaking_changes:
            yield Reason(
                "breaking_change",
                f"Callers of version {to.last_version} at `{to.alias}` would break: {change}. "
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


def request_state(reasons: Sequence[Reason], *, has_waited: bool) -> PublicationState:
    """What becomes of a job's request to publish."""
    if not reasons:
        return "published"
    keeps_waiting = has_waited and all(reason.code in _TEMPORARY for reason in reasons)
    return "awaiting_approval" if keeps_waiting or awaits_only_approval(reasons) else "refused"


def waits_for_lift(reasons: Sequence[Reason]) -> bool:
    """Whether a refused request would await approval if the version were not rejected."""
    codes = {reason.code for reason in reasons}
    return APPROVAL_REQUIRED in codes and codes - _TEMPORARY == {"rejected"}


def left_after_check(reasons: Sequence[Reason]) -> list[Reason]:
    """The obstacles that neither a new report nor approvals could remove."""
    is_stale = any(reason.code == "stale_report" for reason in reasons)
    removable = _TEMPORARY | ({"check_failed", "check_error"} if is_stale else set())
    return [reason for reason in reasons if reason.code not in removable]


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
    elif state.missed_baselines and state.verdict != "error":
        yield Reason(
            "stale_report",
            f"The report of version {state.number} does not compare it with "
            f"{' or '.join(state.missed_baselines)}. `onnxgate publish` checks it again.",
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
    """Refuse unless the alias serves this version now. 0 means that it must serve nothing."""
    allow_breaking: bool = False


class RollbackRequest(Document):
    expected_version: ExpectedVersion | None = None
    """Refuse unless the alias serves this version now, which makes a retry safe."""
    expected_target: VersionNumber | None = None
    """Refuse unless the alias would return to this version."""


class UnpublishRequest(Document):
    expected_version: ExpectedVersion | None = None
    """Refuse unless the alias serves this version now."""


class WithdrawRequest(Document):
    reason: Annotated[Text, StringConstraints(min_length=1)]
    rollback: bool = False
    """Roll back each alias that serves the version, a copy of it or a descendant."""
    unpublish: bool = False
    """Unpublish each such alias that is not rolled back."""
    expected_targets: dict[AliasName, ExpectedVersion] | None = None
    """Refuse unless each such alias is listed here, with the version that it would return to."""


class Publication(Record):
    alias: str
    state: Extensible[PublicationState]
    reasons: list[Reason] = []


MoveKind = Literal["publish", "rollback", "unpublish"]


class AliasMoveView(Record):
    id: int
    alias: str
    kind: Extensible[MoveKind]
    unpublished: bool = False
    """Whether the alias served nothing afterwards. In API version 1, `kind` is then `rollback`."""
    version: int
    """The version that the alias served afterwards, or the one that was unpublished."""
    previous_version: int | None
    report: int | None
    breaking_changes: list[str]
    """What `allow_breaking` or a rollback let through."""
    warnings: list[Reason] = []
    """What else was known against the version."""
    actor: str
    created_at: datetime

    def for_api_v1(self) -> Self:
        return self.model_copy(update={"kind": "rollback"}) if self.unpublished else self
