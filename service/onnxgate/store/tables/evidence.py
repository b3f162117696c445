"""The public keys that have signed evidence. A private key is never in the database."""

from sqlalchemy.orm import Mapped, mapped_column

from onnxgate.store.columns import Base, WithCreatedAt


class SigningKey(WithCreatedAt, Base):
    """Rows are never deleted, so that old evidence still verifies."""

    __tablename__ = "signing_keys"

    fingerprint: Mapped[str] = mapped_column(primary_key=True)
    public_key: Mapped[str]
