"""Aliases, their moves, and approvals."""

from datetime import datetime

from sqlalchemy import (
    CheckConstraint,
    ForeignKey,
    Index,
    Text,
)
from sqlalchemy.orm import Mapped, mapped_column

from onnxgate.domain.approvals import Decision
from onnxgate.domain.errors import Reason
from onnxgate.domain.publishing import MoveKind
from onnxgate.store.columns import Base, Json, RowId, WithCreatedAt, WithId
from onnxgate.store.tables.catalog import of_version


class Approval(WithId, WithCreatedAt, Base):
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


class AliasMove(WithId, WithCreatedAt, Base):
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
    kind: Mapped[MoveKind] = mapped_column(Text)
    #: For an `unpublish`, the version that it took out.
    version: Mapped[int]
    previous_version: Mapped[int | None]
    #: The move at which a rollback from here starts looking.
    fallback_id: Mapped[int | None] = mapped_column(ForeignKey("alias_moves.id"))
    report_id: Mapped[int | None] = mapped_column(ForeignKey("reports.id"))
    breaking_changes: Mapped[list[str]] = mapped_column(Json(list[str]), default=list)
    warnings: Mapped[list[Reason] | None] = mapped_column(Json(list[Reason]))
    #: The (kind, version) of each withdrawal or rejection that a direct publication overrode.
    overrides: Mapped[list[tuple[str, int]] | None] = mapped_column(Json(list[tuple[str, int]]))
    actor: Mapped[str]


class Alias(Base):
    __tablename__ = "aliases"
    __table_args__ = (of_version(),)

    model_id: Mapped[int] = mapped_column(RowId, primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int]
    move_id: Mapped[int] = mapped_column(ForeignKey("alias_moves.id"))
    #: An unpublished alias serves nothing. Its `version` is what the next one is compared with.
    unpublished_at: Mapped[datetime | None]


class StoredAnswer(WithCreatedAt, Base):
    """What a change with an idempotency key answered, as JSON."""

    __tablename__ = "stored_answers"

    model_id: Mapped[int] = mapped_column(ForeignKey("models.id"), primary_key=True)
    actor: Mapped[str] = mapped_column(primary_key=True)
    idempotency_key: Mapped[str] = mapped_column(primary_key=True)
    request_digest: Mapped[str]
    answer: Mapped[str]
