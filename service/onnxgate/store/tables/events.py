"""The audit trail."""

from typing import Any

from sqlalchemy import (
    Index,
)
from sqlalchemy.orm import Mapped, mapped_column

from onnxgate.store.columns import Base, Json, WithCreatedAt, WithId


class Event(WithId, WithCreatedAt, Base):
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
