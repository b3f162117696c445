"""Jobs: the requests that start them, and what callers see of them."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from onnxgate.domain.base import (
    AliasName,
    Document,
    Label,
    Name,
    Record,
    Text,
)
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.errors import Reason
from onnxgate.domain.goldens import golden_mode
from onnxgate.domain.job_kinds import JobKind
from onnxgate.domain.paging import PageRequest
from onnxgate.domain.pools import DEFAULT_POOL, PoolName
from onnxgate.domain.publishing import ExpectedVersion, Publication
from onnxgate.domain.reports import Verdict
from onnxgate.domain.steps import Step

JobState = Literal["queued", "running", "done", "failed", "cancelled"]
ACTIVE_STATES = ("queued", "running")


class Publishing(Document):
    """The part of a job's request that asks for its result to be published."""

    publish: AliasName | None = None
    """The alias to move if the result passes."""
    allow_breaking: bool = False


class PushRequest(Publishing):
    """The options of an upload."""

    upload: Label | None = None
    """A finished resumable upload that holds the model."""
    all_files: bool = False
    """Keep every file of the archive that is not hidden, as a companion file."""
    files: list[Name] = []
    """Keep these files of the archive."""
    exclude: list[Name] = []
    """Patterns for files of the archive to leave out."""
    goldens: Label | None = None
    """A finished resumable upload that holds golden cases, or `generate`."""
    reference: Label | None = None
    """A finished resumable upload that holds inputs with the training framework's outputs."""
    replace_goldens: bool = False
    append_goldens: bool = False
    steps: list[Step] | None = None
    """These replace the policy's `on_upload` steps."""
    graph: Label | None = None
    """Of several graphs, the one that the steps are for."""
    description: Text | None = None
    tags: dict[Label, Text] = {}
    metrics: dict[Label, float] = {}

    @model_validator(mode="after")
    def _one_golden_mode(self) -> Self:
        golden_mode(append=self.append_goldens, replace=self.replace_goldens)
        return self


class EditRequest(Publishing):
    steps: Annotated[list[Step], Field(min_length=1)]
    graph: Label | None = None
    """Of several graphs, the one to edit."""
    dry_run: bool = False
    """Report what would change, and store no version."""


class RecheckRequest(Publishing):
    dry_run: bool = False
    """Change no status, report or approval. The checks are in the job's `result.report`."""
    runtime: PoolName | None = None
    """The pool of workers that makes the dry run, in place of the policy's."""
    for_alias: AliasName | None = None
    """Choose the baseline as for a publication at this alias, and publish nothing."""
    expected_version: ExpectedVersion | None = None
    """With `publish`: start no job unless the alias serves this version now, and could move."""
    expected_approvals: Annotated[int, Field(ge=0)] | None = None
    """Start no job if more approvals than this would lapse with the new report."""

    @model_validator(mode="after")
    def _only_a_dry_run_picks_its_pool(self) -> Self:
        if self.runtime and not self.dry_run:
            raise ValueError("`runtime` needs `dry_run`: the policy says where reports are made")
        if self.dry_run and self.publish:
            raise ValueError("a dry run cannot publish")
        if self.expected_version is not None and not self.publish:
            raise ValueError("`expected_version` needs `publish`")
        return self


class JobSearch(PageRequest):
    model: Label | None = None
    state: JobState | None = None


class JobView(Record):
    """`done` means that the work ran. `version` and `verdict` are those of its last version."""

    id: str
    kind: Extensible[JobKind]
    state: Extensible[JobState]
    model: str
    source_version: int | None
    version: int | None
    verdict: Extensible[Verdict | None]
    publication: Publication | None
    error: Reason | None
    pool: str = DEFAULT_POOL
    """The pool of workers that runs it."""
    progress: str | None
    """What a running job is doing, or why a queued one cannot start."""
    result: dict[str, Any]
    """Other results: `left_out`, `goldens`, `dry_run`, `report`, `export` or `explanation`."""
    attempts: int
    author: str
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        if self.state not in get_args(JobState):  # a state of a newer server
            return self.finished_at is not None
        return self.state not in ACTIVE_STATES

    def for_api_v1(self) -> Self:
        return self.model_copy(update={"kind": "check"}) if self.kind == "explain" else self


class UploadView(Record):
    """A resumable upload."""

    id: str
    size: int
    """The bytes that are durably stored, which is where the next part starts."""
