"""Browsers that have signed in."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from onnxgate.store.columns import Base, Dated


class BrowserSession(Dated, Base):
    """Only the digest of a cookie is kept, so reading this table lets nobody in."""

    __tablename__ = "sessions"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    token_id: Mapped[int] = mapped_column(ForeignKey("tokens.id"))
    expires_at: Mapped[datetime]
