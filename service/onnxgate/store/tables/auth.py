"""Tokens and browser sessions."""

from datetime import datetime

from sqlalchemy import (
    ForeignKey,
    Text,
)
from sqlalchemy.orm import Mapped, mapped_column

from onnxgate.domain.auth import Role
from onnxgate.store.columns import Base, WithCreatedAt, WithId


class BrowserSession(WithCreatedAt, Base):
    """Only the digest of a cookie is kept, so reading this table lets nobody in."""

    __tablename__ = "sessions"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"))
    expires_at: Mapped[datetime]


class Token(WithId, WithCreatedAt, Base):
    """Rows are never deleted: once one exists, the server requires tokens for ever."""

    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(index=True)
    sha256: Mapped[str] = mapped_column(unique=True)
    role: Mapped[Role] = mapped_column(Text)
    models: Mapped[str]
    expires_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]
