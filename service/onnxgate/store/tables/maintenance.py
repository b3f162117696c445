"""What garbage collection shares with running jobs."""

from sqlalchemy.orm import Mapped, mapped_column

from onnxgate.store.columns import Base


class MarkedBlob(Base):
    """A blob that a run of `gc` means to remove. A job that wants the blob deletes the row."""

    __tablename__ = "condemned_blobs"

    digest: Mapped[str] = mapped_column(primary_key=True)
    run: Mapped[str]
