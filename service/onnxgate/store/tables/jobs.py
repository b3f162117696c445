"""Jobs, their uploads, and the workers that run them."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    ForeignKey,
    Index,
    Text,
    UniqueConstraint,
)
from sqlalchemy.orm import Mapped, mapped_column

from onnxgate.domain.auth import Role
from onnxgate.domain.errors import Reason
from onnxgate.domain.job_kinds import JobKind
from onnxgate.domain.jobs import JobState
from onnxgate.domain.pools import DEFAULT_POOL, WorkerRuntime
from onnxgate.domain.publishing import PublicationState
from onnxgate.domain.reports import Verdict
from onnxgate.store.columns import Base, Json, RowId, WithCreatedAt, WithId, now


class UncountedAttempts(Base):
    """How many attempts do not count against a job. Attempt numbers are never reused."""

    __tablename__ = "excused_attempts"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.key"), primary_key=True)
    count: Mapped[int]


class WorkerHeartbeat(Base):
    __tablename__ = "worker_sightings"

    worker: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime]
    runtime: Mapped[WorkerRuntime | None] = mapped_column(Json(WorkerRuntime))


class Job(WithId, WithCreatedAt, Base):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("model_id", "author", "idempotency_key"),
        Index(None, "state", "id"),
        Index(None, "state", "pool", "turn", "id"),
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
    spec: Mapped[dict[str, Any]] = mapped_column("order", Json(dict[str, Any]), deferred=True)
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
    #: When a request that had awaited approval was refused or cancelled.
    publication_closed_at: Mapped[datetime | None]

    #: The job's route: its pool, and the provider that its worker must have.
    pool: Mapped[str] = mapped_column(server_default=DEFAULT_POOL)
    provider: Mapped[str | None]
    #: The pool that a dry run asked for, in place of the policy's.
    requested_pool: Mapped[str | None]
    #: Its place in the pool's queue. 0 is for a job that has been started before.
    turn: Mapped[int] = mapped_column(BigInteger, server_default="0")

    attempt: Mapped[int] = mapped_column(default=0)
    #: Null in a running job that only waits for check services.
    lease_until: Mapped[datetime | None]
    notified_at: Mapped[datetime] = mapped_column("rung_at", default=now)
    progress: Mapped[str | None]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class Upload(WithCreatedAt, Base):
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
