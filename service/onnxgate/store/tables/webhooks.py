"""The tables of webhooks and check services."""

from datetime import datetime

from sqlalchemy import CheckConstraint, ForeignKey, Index, Text, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from onnxgate.domain.policy import Hook
from onnxgate.domain.reports import CheckResult
from onnxgate.domain.webhooks import DeliveryState, DestinationKind, Try
from onnxgate.store.columns import Base, Json, WithCreatedAt, WithId, now
from onnxgate.store.tables.catalog import Report
from onnxgate.store.tables.events import Event

_IN_USE = text("secret IS NOT NULL")


class Destination(WithId, WithCreatedAt, Base):
    __tablename__ = "destinations"
    __table_args__ = (
        Index(None, "kind", "name", unique=True, sqlite_where=_IN_USE, postgresql_where=_IN_USE),
    )

    kind: Mapped[DestinationKind] = mapped_column(Text)
    name: Mapped[str]
    url: Mapped[str]
    #: Null once removed. The row stays, so that a removal cannot break another transaction that
    #: is just queueing a delivery.
    secret: Mapped[str | None]
    events: Mapped[list[str]] = mapped_column(Json(list[str]), default=list)
    models: Mapped[str]
    author: Mapped[str]


class Inquiry(WithId, WithCreatedAt, Base):
    """One HTTP hook of one report."""

    __tablename__ = "inquiries"

    key: Mapped[str] = mapped_column(unique=True)
    report_id: Mapped[int] = mapped_column(ForeignKey("reports.id"), index=True)
    destination_id: Mapped[int | None] = mapped_column(ForeignKey("destinations.id"))
    hook: Mapped[Hook] = mapped_column(Json(Hook))
    #: Each try carries a new token, so that none has to be stored.
    token_digests: Mapped[list[str]] = mapped_column(Json(list[str]), default=list)
    #: Null once there is a result.
    deadline: Mapped[datetime | None] = mapped_column(index=True)
    result: Mapped[CheckResult | None] = mapped_column(Json(CheckResult))

    report: Mapped[Report] = relationship()
    destination: Mapped[Destination | None] = relationship()


class Delivery(WithId, WithCreatedAt, Base):
    """A request in the outbox, and its result."""

    __tablename__ = "deliveries"
    __table_args__ = (
        Index(None, "destination_id", "id"),
        Index(None, "destination_id", "due_at"),
        CheckConstraint("(event_id IS NULL) <> (inquiry_id IS NULL)", name="has_one_subject"),
        CheckConstraint("(state = 'pending') = (due_at IS NOT NULL)", name="due_while_pending"),
    )

    message_id: Mapped[str]
    destination_id: Mapped[int] = mapped_column(ForeignKey("destinations.id"))
    event_id: Mapped[int | None] = mapped_column(ForeignKey("events.id"))
    inquiry_id: Mapped[int | None] = mapped_column(ForeignKey("inquiries.id"), index=True)
    state: Mapped[DeliveryState] = mapped_column(Text, default="pending")
    #: A sender moves this ahead while it works, so a killed sender's delivery falls due again.
    due_at: Mapped[datetime | None] = mapped_column(default=now)
    claims: Mapped[int] = mapped_column(default=0)
    tries: Mapped[list[Try]] = mapped_column(Json(list[Try]), default=list)

    destination: Mapped[Destination] = relationship()
    event: Mapped[Event | None] = relationship()
    inquiry: Mapped[Inquiry | None] = relationship()
