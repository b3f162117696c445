"""What callers get."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import ValidationError

from onnxgate.domain.access import Role
from onnxgate.domain.base import Record
from onnxgate.domain.errors import Reason
from onnxgate.domain.files import FileView
from onnxgate.domain.policy import OnUpload
from onnxgate.domain.requests import Decision
from onnxgate.domain.signature import Signature
from onnxgate.domain.verdicts import Basis, CheckResult, Status, Verdict

ItemT = TypeVar("ItemT")

JobKind = Literal["upload", "edit", "check", "goldens", "export"]
JobState = Literal["queued", "running", "done", "failed", "cancelled"]
PublicationState = Literal["published", "awaiting_approval", "refused"]


class Page(Record, Generic[ItemT]):
    items: list[ItemT]
    next_cursor: str | None = None


class ProblemView(Record):
    """RFC 9457 problem details."""

    title: str
    status: int
    code: str
    detail: str
    reasons: list[Reason] = []


class ModelView(Record):
    name: str
    description: str
    tags: dict[str, str]
    latest_version: int | None
    latest_status: Status | None
    aliases: dict[str, int]
    golden_revision: int | None
    policy_revision: int | None
    created_at: datetime
    updated_at: datetime


class GraphSummary(Record):
    ir_version: int
    producer: str
    opsets: dict[str, int]
    operators: dict[str, int]
    parameters: int


class VersionView(Signature):
    model: str
    version: int
    status: Status
    digest: str
    parent: int | None
    steps: list[dict[str, Any]]
    notes: list[str]
    """What the steps did beyond their parameters, such as a value moved aside."""
    files: list[FileView]
    aliases: list[str]
    summary: GraphSummary
    author: str
    description: str
    tags: dict[str, str]
    metrics: dict[str, float]
    withdrawal_reason: str | None
    created_at: datetime

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def steps_in_words(self) -> list[str]:
        return [_in_words(step) for step in self.steps]


class ReportView(Basis):
    id: int
    model: str
    version: int
    digest: str
    verdict: Verdict | None
    """Null while a check service has yet to answer."""
    stale: bool
    checks: list[CheckResult]
    runtime: dict[str, Any]
    created_at: datetime


class Publication(Record):
    alias: str
    state: PublicationState
    reasons: list[Reason] = []


class JobView(Record):
    """`done` says that the work ran. `version` and `verdict` are those of its last version."""

    id: str
    kind: JobKind
    state: JobState
    model: str
    source_version: int | None
    version: int | None
    verdict: Verdict | None
    publication: Publication | None
    error: Reason | None
    progress: str | None
    result: dict[str, Any]
    """What else came of it: `goldens`, `dry_run` or `export`."""
    attempts: int
    author: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")


class GoldenSummary(Record):
    cases: int
    inputs: list[str]
    outputs: list[str]
    labelled_cases: int = 0
    generated_cases: int = 0
    recorded_from: list[int] = []
    """The versions that expected outputs were recorded from."""
    notes: list[str] = []


class GoldenView(GoldenSummary):
    model: str
    revision: int
    version: int
    """The version whose names the cases use."""
    size: int
    sha256: str
    author: str
    created_at: datetime


class PolicyRevisionView(Record):
    revision: int
    policy: dict[str, Any]
    author: str
    created_at: datetime


class AliasMoveView(Record):
    id: int
    alias: str
    kind: Literal["publish", "rollback"]
    version: int
    previous_version: int | None
    report: int | None
    breaking_changes: list[str]
    """What `allow_breaking` let through."""
    actor: str
    created_at: datetime


class ApprovalView(Record):
    id: int
    version: int
    report: int | None
    decision: Decision
    comment: str
    actor: str
    created_at: datetime


class EventView(Record):
    id: int
    kind: str
    model: str | None
    version: int | None
    actor: str
    details: dict[str, Any]
    created_at: datetime


class TokenView(Record):
    name: str
    role: Role
    models: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class NewToken(TokenView):
    token: str
    """Shown once. Only its hash is stored."""


class UploadView(Record):
    """A resumable upload."""

    id: str
    size: int
    """The bytes that are durably stored, which is where the next part starts."""


def _in_words(step: dict[str, Any]) -> str:
    try:
        return OnUpload.model_validate({"steps": [step]}).steps[0].in_words()
    except ValidationError:  # a step of a newer server
        return str(step["op"])
