"""Remove stored objects that nothing names, while jobs go on.

A job may come to name any blob, long after it first read or wrote it. So the collector

1. condemns the blobs that no row names;
2. outlasts the attempts that were running then, after which they can commit nothing;
3. looks again at what rows name, and removes the rest of those that are still condemned.

A later attempt calls `spare` before it touches a blob, which lifts the condemnation. A removal
holds the condemned row's lock, so `spare` comes wholly before it or wholly after. No step rests
on a clock, so a worker may sleep for as long as it likes.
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
from onnxgate.store.database import upsert
from onnxgate.store.snapshots import allow_long_pauses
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
    """The condemned blobs' sizes, by digest."""
    witnesses: set[tuple[str, int]]
    """The attempts that may have taken a blob before it was condemned."""


def unmark(registry: Registry, digest: str) -> None:
    """A job says this before it reads or writes a blob."""
    if registry.database.one(_IS_MARKED, digest=digest):
        with registry.write() as session:
            session.execute(delete(MarkedBlob).where(MarkedBlob.digest == digest))


def collect(
    registry: Registry, *, dry_run: bool = False, waiting: Callable[[int], object] = lambda _: None
) -> GcResult:
    """`waiting` is told how many running jobs have to end first."""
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
        taking = insert.on_conflict_do_update(index_elements=["digest"], set_={"run": run})
        session.execute(taking, [{"digest": digest, "run": run} for digest in sorted(sizes)])
    return Marks(run, sizes, leases.running_attempts(registry))


def sweep(
    registry: Registry, sentence: Marks, waiting: Callable[[int], object] = lambda _: None
) -> list[int]:
    """Remove what is still condemned and unnamed, and give its sizes."""
    _wait_for(registry, sentence.witnesses, waiting)
    with registry.read() as session:
        named = referenced_blobs(session)
    removed = []
    for digest, size in sentence.sizes.items():
        ours = (MarkedBlob.digest == digest) & (MarkedBlob.run == sentence.run)
        with registry.write() as session:
            allow_long_pauses(session.connection())  # the lock must outlast the removal
            stands = session.scalar(delete(MarkedBlob).where(ours).returning(MarkedBlob.run))
            if stands and digest not in named:
                session.execute(delete(Chunk).where(Chunk.blob == digest))
                registry.storage.delete(blob_key(digest))
                removed.append(size)
    return removed


def _wait_for(
    registry: Registry, attempts: set[tuple[str, int]], waiting: Callable[[int], object]
) -> None:
    told = 0
    while attempts := attempts & leases.running_attempts(registry):
        if len(attempts) != told:
            waiting(told := len(attempts))
        leases.requeue_expired(registry)  # there may be no worker left to do it
        time.sleep(_POLL_SECONDS)


def _unreferenced_blobs(registry: Registry) -> dict[str, int]:
    stored = {digest_in(entry.key): entry.size for entry in registry.storage.entries(BLOBS)}
    with registry.read() as session:
        named = referenced_blobs(session)
    return {digest: size for digest, size in stored.items() if digest and digest not in named}


def _leftovers(registry: Registry) -> Iterator[ObjectInfo]:
    """What killed processes left. A young object may be about to get its row."""
    with registry.read() as session:
        awaited = upload_parts(session)
    for prefix in (INCOMING, BLOBS):
        for entry in registry.storage.entries(prefix):
            is_old = entry.written_at < now() - UNUSED_UPLOAD_LIFETIME
            if is_old and entry.key not in awaited and _TEMPORARY_NAME.fullmatch(entry.key):
                yield entry


def _require_own_database(registry: Registry) -> None:
    has_blobs = any(registry.storage.entries(BLOBS))
    with registry.read() as session:
        if has_blobs and not session.scalar(select(exists().select_from(Job))):
            raise Conflict(
                "wrong_database",
                "The storage holds blobs, and this database has never had a job, so it would "
                "call them all garbage. Check ONNXGATE_DATABASE_URL and --data-dir.",
            )
