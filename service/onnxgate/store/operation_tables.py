"""What workers and the collector tell each other. None of it is a user's data."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from onnxgate.store.columns import Base


class CondemnedBlob(Base):
    """A blob that a run of `gc` means to remove. A job that wants the blob deletes the row."""

    __tablename__ = "condemned_blobs"

    digest: Mapped[str] = mapped_column(primary_key=True)
    run: Mapped[str]


class ExcusedAttempts(Base):
    """How many attempts do not count against a job. Their numbers fence, so none is reused."""

    __tablename__ = "excused_attempts"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.key"), primary_key=True)
    count: Mapped[int]


class WorkerSighting(Base):
    __tablename__ = "worker_sightings"

    worker: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime]
