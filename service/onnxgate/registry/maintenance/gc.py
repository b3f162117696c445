"""Garbage collection: remove stored objects that no row refers to, while jobs keep running.

A job may commit a reference to any blob, long after it first read or wrote it. So the collector

1. marks the blobs that no row refers to;
2. waits for the attempts that were running then, after which they can commit nothing;
3. reads the references again, and removes the unreferenced blobs that are still marked.

A later attempt calls `unmark` before it touches a blob. A removal holds the lock of the mark's
row, so `unmark` comes entirely before it or entirely after. No step depends on a clock, so a worker
may pause for any length of time.
"""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from uuid import uuid4

from sqlalchemy import bindparam, delete, exists, select

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Conflict
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs import leases
from onnxgate.registry.jobs.uploads import UNUSED_UPLOAD_LIFETIME
from onnxgate.registry.maintenance.references import referenced_blobs, upload_parts
from onnxgate.store.columns import now
from onnxgate.store.database import allow_long_pauses, upsert
from onnxgate.store.storage.base import BLOBS, INCOMING, ObjectInfo, blob_key, digest_in
from onnxgate.store.tables.catalog import Chunk
from onnxgate.store.tables.jobs import Job
from onnxgate.store.tables.maintenance import MarkedBlob

_IS_MARKED = select(MarkedBlob.run).where(MarkedBlob.digest == bindparam("digest"))
#: An upload's part, or a write to a folder that never ended.
_TEMPORARY_NAME = re.compile(r".*/\.?[0-9a-f]{32}")
_POLL_SECONDS = 0.2


class GcResult(Record):
    objects: int
    bytes: int
    dry_run: bool


@dataclass(frozen=True)
class Marks:
    run: str
    sizes: dict[str, int]
    """The marked blobs' sizes, by digest."""
    running_attempts: set[tuple[str, int]]
    """The attempts that may have taken a blob before it was marked."""


def unmark(registry: Registry, digest: str) -> None:
    """A job calls this before it reads or writes a blob."""
    if registry.database.one(_IS_MARKED, digest=digest):
        with registry.write() as session:
            session.execute(delete(MarkedBlob).where(MarkedBlob.digest == digest))


def collect(
    registry: Registry, *, dry_run: bool = False, waiting: Callable[[int], object] = lambda _: None
) -> GcResult:
    """`waiting` is called with the number of running jobs that have to end first."""
    _require_own_database(registry)
    leftovers = list(_leftovers(registry))
    sizes = [entry.size for entry in leftovers]
    if dry_run:
        sizes += _unreferenced_blobs(registry).values()
    else:
        for entry in leftovers:
            registry.storage.delete(entry.key)
        sizes += sweep(registry, mark(registry), waiting)
    return GcResult(objects=len(sizes), bytes=sum(sizes), dry_run=dry_run)


def mark(registry: Registry) -> Marks:
    run, sizes = uuid4().hex, _unreferenced_blobs(registry)
    if not sizes:
        return Marks(run, sizes, set())
    with registry.write() as session:
        # A run that was interrupted has left rows, and one that is still going gives them up.
        insert = upsert(session, MarkedBlob)
        taking_over = insert.on_conflict_do_update(index_elements=["digest"], set_={"run": run})
        session.execute(taking_over, [{"digest": digest, "run": run} for digest in sorted(sizes)])
    return Marks(run, sizes, leases.running_attempts(registry))


def sweep(
    registry: Registry, marks: Marks, waiting: Callable[[int], object] = lambda _: None
) -> list[int]:
    """Remove what is still marked and unreferenced, and give its sizes."""
    _wait_for(registry, marks.running_attempts, waiting)
    with registry.read() as session:
        referenced = referenced_blobs(session)
    removed = []
    for digest, size in marks.sizes.items():
        ours = (MarkedBlob.digest == digest) & (MarkedBlob.run == marks.run)
        with registry.write() as session:
            allow_long_pauses(session.connection())  # the lock must be held during the removal
            still_marked = session.scalar(delete(MarkedBlob).where(ours).returning(MarkedBlob.run))
            if still_marked and digest not in referenced:
                session.execute(delete(Chunk).where(Chunk.blob == digest))
                registry.storage.delete(blob_key(digest))
                removed.append(size)
    return removed


def _wait_for(
    registry: Registry, attempts: set[tuple[str, int]], waiting: Callable[[int], object]
) -> None:
    reported = 0
    while attempts := attempts & leases.running_attempts(registry):
        if len(attempts) != reported:
            waiting(reported := len(attempts))
        leases.requeue_expired(registry)  # there may be no worker left to do it
        time.sleep(_POLL_SECONDS)


def _unreferenced_blobs(registry: Registry) -> dict[str, int]:
    stored = {digest_in(entry.key): entry.size for entry in registry.storage.entries(BLOBS)}
    with registry.read() as session:
        referenced = referenced_blobs(session)
    return {digest: size for digest, size in stored.items() if digest and digest not in referenced}


def _leftovers(registry: Registry) -> Iterator[ObjectInfo]:
    """What killed processes left. A recent object may be about to get its row."""
    with registry.read() as session:
        in_use = upload_parts(session)
    for prefix in (INCOMING, BLOBS):
        for entry in registry.storage.entries(prefix):
            is_old = entry.written_at < now() - UNUSED_UPLOAD_LIFETIME
            if is_old and entry.key not in in_use and _TEMPORARY_NAME.fullmatch(entry.key):
                yield entry


def _require_own_database(registry: Registry) -> None:
    has_blobs = any(registry.storage.entries(BLOBS))
    with registry.read() as session:
        if has_blobs and not session.scalar(select(exists().select_from(Job))):
            raise Conflict(
                "wrong_database",
                "The storage holds blobs, and this database has never had a job, so gc would "
                "remove them all. Check ONNXGATE_DATABASE_URL and --data-dir.",
            )
