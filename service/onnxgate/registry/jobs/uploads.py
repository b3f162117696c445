"""Uploads. Their bytes are durable before a row refers to them, and deleted once used."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from uuid import uuid4

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.base import model_name
from onnxgate.domain.errors import Conflict, NotFound, Problem, TooLarge, byte_size
from onnxgate.domain.jobs import UploadView
from onnxgate.registry.context import Registry
from onnxgate.store import disk
from onnxgate.store.columns import now
from onnxgate.store.database import after_commit
from onnxgate.store.storage.base import INCOMING
from onnxgate.store.tables.jobs import Job, Upload

UNUSED_UPLOAD_LIFETIME = timedelta(hours=24)


def start_upload(registry: Registry, actor: Actor, name: str, first_part: Path) -> UploadView:
    actor.require("writer", model_name(name))
    with _staged(registry, first_part) as part, registry.write() as session:
        upload = Upload(key=uuid4().hex, model=name, author=actor.name, parts=[part])
        session.add(upload)
        return _view(upload)


def continue_upload(
    registry: Registry, actor: Actor, name: str, key: str, offset: int, source: Path
) -> UploadView:
    with _staged(registry, source) as part, registry.write() as session:
        upload = _unused(session, actor, name, key)
        if offset != upload.size:
            raise Conflict(
                "wrong_offset", f"The upload holds {upload.size} bytes. Continue from that offset."
            )
        require_size(registry, upload.size + part[1])
        upload.parts = [*upload.parts, part]
        return _view(upload)


def get_upload(registry: Registry, actor: Actor, name: str, key: str) -> UploadView:
    with registry.write() as session:
        return _view(_unused(session, actor, name, key))


def attach_to_job(session: Session, actor: Actor, name: str, key: str, job: Job) -> None:
    _unused(session, actor, name, key).job_id = job.key


def require_space(registry: Registry, size: int) -> None:
    """Refuse bytes that have yet to arrive, if the limit or the disk has no room for them."""
    require_size(registry, size)
    if size:
        disk.require_room(registry.settings, size)


def require_size(registry: Registry, size: int) -> None:
    if size > registry.settings.max_upload_bytes:
        raise TooLarge(
            "upload_too_large",
            f"The upload is at least {byte_size(size)}, and ONNXGATE_MAX_UPLOAD_BYTES allows "
            f"{byte_size(registry.settings.max_upload_bytes)}.",
        )


def discard(registry: Registry, session: Session, which: ColumnElement[bool]) -> None:
    for parts in session.scalars(delete(Upload).where(which).returning(Upload.parts)):
        for key, _ in parts:
            after_commit(session, partial(_drop, registry, key))


def discard_unused(registry: Registry, keys: list[str]) -> None:
    with registry.write() as session:
        discard(registry, session, Upload.key.in_(keys) & Upload.job_id.is_(None))


def abandoned() -> ColumnElement[bool]:
    return Upload.job_id.is_(None) & (Upload.created_at < now() - UNUSED_UPLOAD_LIFETIME)


@contextmanager
def _staged(registry: Registry, source: Path) -> Iterator[tuple[str, int]]:
    key = INCOMING + uuid4().hex
    registry.storage.put(key, source)
    try:
        yield key, source.stat().st_size
    except Exception as error:
        # If the connection broke, the row may have been committed, and then it needs its bytes.
        if not getattr(error, "connection_invalidated", False):
            _drop(registry, key)
        raise


def _drop(registry: Registry, key: str) -> None:
    with suppress(Problem, OSError):  # what stays is garbage, which `gc` finds
        registry.storage.delete(key)


def _unused(session: Session, actor: Actor, name: str, key: str) -> Upload:
    actor.require("writer", name)
    query = select(Upload).where(
        Upload.key == key, Upload.model == name, Upload.author == actor.name
    )
    upload = session.scalar(query.with_for_update())
    if upload is None or upload.job_id:
        raise NotFound(
            "upload_not_found", f"You have no open upload `{key}`. It was used, or has expired."
        )
    return upload


def _view(upload: Upload) -> UploadView:
    return UploadView(id=upload.key, size=upload.size)
