"""The tables. Rows refer to a version by its model and number."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Text,
    UniqueConstraint,
)
from sqlalchemy.orm import Mapped, mapped_column

from onnxgate.domain.access import Role
from onnxgate.domain.errors import Reason
from onnxgate.domain.files import Extent, FileView, StoredFile
from onnxgate.domain.lineage import Identities
from onnxgate.domain.requests import Decision
from onnxgate.domain.signature import Signature
from onnxgate.domain.verdicts import Basis, CheckResult, Verdict
from onnxgate.domain.views import GoldenSummary, GraphSummary, JobKind, JobState, PublicationState
from onnxgate.store.columns import Base, Dated, Json, Numbered, RowId, now


def of_version(column: str = "version") -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["model_id", column], ["versions.model_id", "versions.number"])


class Model(Numbered, Dated, Base):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(unique=True)
    description: Mapped[str] = mapped_column(default="")
    tags: Mapped[dict[str, str]] = mapped_column(Json(dict[str, str]), default=dict)
    last_version: Mapped[int] = mapped_column(default=0)
    golden_revision: Mapped[int | None]
    policy_revision: Mapped[int | None]
    #: Raised by every transaction that changes anything about the model. Raising it takes the
    #: row's lock, and outdates cached answers.
    stamp: Mapped[int] = mapped_column(BigInteger, default=0)
    updated_at: Mapped[datetime] = mapped_column(default=now)


class Version(Dated, Base):
    __tablename__ = "versions"
    __table_args__ = (
        UniqueConstraint("model_id", "origin"),
        Index(None, "model_id", "root"),
        Index(None, "model_id", "digest"),
        of_version("parent"),
    )

    model_id: Mapped[int] = mapped_column(ForeignKey("models.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    parent: Mapped[int | None]
    root: Mapped[int]
    #: An upload's digest, or a digest of an edit's parent and steps. Null once deleted.
    origin: Mapped[str | None]
    digest: Mapped[str]
    files: Mapped[list[FileView]] = mapped_column(Json(list[FileView]))
    extents: Mapped[dict[str, list[Extent]]] = mapped_column(
        Json(dict[str, list[Extent]]), deferred=True
    )
    artifacts: Mapped[list[StoredFile]] = mapped_column(Json(list[StoredFile]), deferred=True)
    signature: Mapped[Signature] = mapped_column(Json(Signature))
    identities: Mapped[Identities] = mapped_column(Json(Identities), deferred=True)
    summary: Mapped[GraphSummary] = mapped_column(Json(GraphSummary))
    steps: Mapped[list[dict[str, Any]]] = mapped_column(Json(list[dict[str, Any]]), default=list)
    effect: Mapped[int] = mapped_column(default=0)
    notes: Mapped[list[str]] = mapped_column(Json(list[str]), default=list)
    author: Mapped[str]
    description: Mapped[str] = mapped_column(default="")
    tags: Mapped[dict[str, str]] = mapped_column(Json(dict[str, str]), default=dict)
    metrics: Mapped[dict[str, float]] = mapped_column(Json(dict[str, float]), default=dict)
    report_id: Mapped[int | None] = mapped_column(RowId)
    withdrawal_reason: Mapped[str | None]
    #: A deleted version keeps its row, without extents, so that lineage and history stay whole.
    deleted_at: Mapped[datetime | None]

    @property
    def stored_files(self) -> list[StoredFile]:
        return [StoredFile(**dict(file), extents=self.extents[file.path]) for file in self.files]


class Chunk(Base):
    """Where a piece of a tensor is already stored. Only a hint: its bytes are verified on use."""

    __tablename__ = "chunks"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    blob: Mapped[str] = mapped_column(index=True)
    offset: Mapped[int] = mapped_column(BigInteger)


class GoldenSet(Dated, Base):
    __tablename__ = "golden_sets"
    __table_args__ = (of_version(),)

    model_id: Mapped[int] = mapped_column(RowId, primary_key=True)
    revision: Mapped[int] = mapped_column(primary_key=True)
    version: Mapped[int]
    file: Mapped[StoredFile] = mapped_column(Json(StoredFile))
    summary: Mapped[GoldenSummary] = mapped_column(Json(GoldenSummary))
    author: Mapped[str]


class PolicyRevision(Dated, Base):
    __tablename__ = "policies"

    model_id: Mapped[int] = mapped_column(ForeignKey("models.id"), primary_key=True)
    revision: Mapped[int] = mapped_column(primary_key=True)
    document: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]))
    author: Mapped[str]


class Report(Numbered, Dated, Base):
    __tablename__ = "reports"
    __table_args__ = (
        of_version(),
        UniqueConstraint("job_id", "version"),
        Index(None, "model_id", "version"),
    )

    model_id: Mapped[int] = mapped_column(RowId)
    version: Mapped[int]
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.key"))
    digest: Mapped[str]
    basis: Mapped[Basis] = mapped_column(Json(Basis))
    #: Null while check services have yet to answer. Once it is set, the row never changes.
    verdict: Mapped[Verdict | None] = mapped_column(Text)
    checks: Mapped[list[CheckResult]] = mapped_column(Json(list[CheckResult]))
    fingerprints: Mapped[dict[str, str]] = mapped_column(Json(dict[str, str]))
    runtime: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]))


class Approval(Numbered, Dated, Base):
    __tablename__ = "approvals"
    __table_args__ = (
        of_version(),
        Index(None, "model_id", "version"),
        Index(None, "model_id", "decision"),
    )

    model_id: Mapped[int] = mapped_column(RowId)
    version: Mapped[int]
    report_id: Mapped[int | None] = mapped_column(ForeignKey("reports.id"))
    decision: Mapped[Decision] = mapped_column(Text)
    comment: Mapped[str]
    actor: Mapped[str]


class AliasMove(Numbered, Dated, Base):
    __tablename__ = "alias_moves"
    __table_args__ = (
        of_version(),
        Index(None, "model_id", "alias", "id"),
        Index(None, "model_id", "version"),
        Index(None, "model_id", "previous_version"),
        CheckConstraint("kind = 'rollback' OR report_id IS NOT NULL", name="published_on_a_report"),
    )

    model_id: Mapped[int] = mapped_column(RowId)
    alias: Mapped[str]
    kind: Mapped[Literal["publish", "rollback"]] = mapped_column(Text)
    version: Mapped[int]
    previous_version: Mapped[int | None]
    #: The move at which a rollback from here starts looking.
    fallback_id: Mapped[int | None] = mapped_column(ForeignKey("alias_moves.id"))
    report_id: Mapped[int | None] = mapped_column(ForeignKey("reports.id"))
    breaking_changes: Mapped[list[str]] = mapped_column(Json(list[str]), default=list)
    actor: Mapped[str]


class Alias(Base):
    __tablename__ = "aliases"
    __table_args__ = (of_version(),)

    model_id: Mapped[int] = mapped_column(RowId, primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int]
    move_id: Mapped[int] = mapped_column(ForeignKey("alias_moves.id"))


class Job(Numbered, Dated, Base):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("model_id", "author", "idempotency_key"),
        Index(None, "state", "id"),
        Index(None, "model_id", "version"),
        Index(None, "model_id", "id"),
        Index(None, "publication_state"),
    )

    key: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[JobKind] = mapped_column(Text)
    state: Mapped[JobState] = mapped_column(Text, default="queued")
    model_id: Mapped[int] = mapped_column(ForeignKey("models.id"))
    author: Mapped[str]
    author_role: Mapped[Role] = mapped_column(Text)
    order: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]), deferred=True)
    idempotency_key: Mapped[str | None]
    request_digest: Mapped[str]

    source_version: Mapped[int | None]
    version: Mapped[int | None]
    report_id: Mapped[int | None] = mapped_column(RowId)
    verdict: Mapped[Verdict | None] = mapped_column(Text)
    result: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]), default=dict)
    error: Mapped[Reason | None] = mapped_column(Json(Reason))

    publish_alias: Mapped[str | None]
    #: The alias's last move when publication was asked for.
    publish_after: Mapped[int | None] = mapped_column(RowId)
    allow_breaking: Mapped[bool] = mapped_column(default=False)
    publication_state: Mapped[PublicationState | None] = mapped_column(Text)
    publication_reasons: Mapped[list[Reason]] = mapped_column(Json(list[Reason]), default=list)

    attempt: Mapped[int] = mapped_column(default=0)
    #: Null in a running job that only waits for check services.
    lease_until: Mapped[datetime | None]
    rung_at: Mapped[datetime] = mapped_column(default=now)
    progress: Mapped[str | None]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class Upload(Dated, Base):
    """Bytes that wait for a job, as (storage key, size) parts."""

    __tablename__ = "uploads"

    key: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str]
    author: Mapped[str]
    parts: Mapped[list[tuple[str, int]]] = mapped_column(Json(list[tuple[str, int]]))
    job_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.key"), index=True)

    @property
    def size(self) -> int:
        return sum(size for _, size in self.parts)


class Export(Numbered, Dated, Base):
    """A version in another format, with its report. Only one that passed has a file."""

    __tablename__ = "exports"
    __table_args__ = (
        of_version(),
        Index(None, "model_id", "version"),
        CheckConstraint("verdict = 'passed' OR file IS NULL", name="kept_only_if_passed"),
    )

    model_id: Mapped[int] = mapped_column(RowId)
    version: Mapped[int]
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.key"), unique=True)
    format: Mapped[str]
    basis: Mapped[Basis] = mapped_column(Json(Basis))
    verdict: Mapped[Verdict] = mapped_column(Text)
    checks: Mapped[list[CheckResult]] = mapped_column(Json(list[CheckResult]))
    runtime: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]))
    file: Mapped[StoredFile | None] = mapped_column(Json(StoredFile))


class Event(Numbered, Dated, Base):
    __tablename__ = "events"
    __table_args__ = (
        Index(None, "model", "id"),
        Index(None, "actor", "id"),
        Index(None, "created_at"),
    )

    kind: Mapped[str]
    model: Mapped[str | None]
    version: Mapped[int | None]
    actor: Mapped[str]
    details: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]))


class Token(Numbered, Dated, Base):
    """Rows are never deleted: that one has existed is what keeps the server closed."""

    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(index=True)
    sha256: Mapped[str] = mapped_column(unique=True)
    role: Mapped[Role] = mapped_column(Text)
    models: Mapped[str]
    expires_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]
