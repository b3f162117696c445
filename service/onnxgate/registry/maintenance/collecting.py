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
from onnxgate.registry import leases
from onnxgate.registry.context import Registry
from onnxgate.registry.maintenance.references import held_blobs, upload_parts
from onnxgate.registry.uploads import KEPT_UNUSED
from onnxgate.store.columns import now
from onnxgate.store.database import upsert
from onnxgate.store.operation_tables import CondemnedBlob
from onnxgate.store.snapshots import allow_long_pauses
from onnxgate.store.storage import BLOBS, INCOMING, Entry, blob_key, digest_in
from onnxgate.store.tables import Chunk, Job

_IS_CONDEMNED = select(CondemnedBlob.run).where(CondemnedBlob.digest == bindparam("digest"))
#: An upload's part, or a write to a folder that never ended.
_PASSING_NAME = re.compile(r".*/\.?[0-9a-f]{32}")
_LOOK_SECONDS = 0.2


class Collected(Record):
    objects: int
    bytes: int
    dry_run: bool


@dataclass(frozen=True)
class Sentence:
    run: str
    sizes: dict[str, int]
    """The condemned blobs' sizes, by digest."""
    witnesses: set[tuple[str, int]]
    """The attempts that may have taken a blob before it was condemned."""


def spare(registry: Registry, digest: str) -> None:
    """A job says this before it reads or writes a blob."""
    if registry.database.one(_IS_CONDEMNED, digest=digest):
        with registry.write() as session:
            session.execute(delete(CondemnedBlob).where(CondemnedBlob.digest == digest))


def collect(
    registry: Registry, *, dry_run: bool = False, waiting: Callable[[int], object] = lambda _: None
) -> Collected:
    """`waiting` is told how many running jobs have to end first."""
    _require_own_database(registry)
    leftovers = list(_leftovers(registry))
    sizes = [entry.size for entry in leftovers]
    if dry_run:
        sizes += _unnamed_blobs(registry).values()
    else:
        for entry in leftovers:
            registry.storage.delete(entry.key)
        sizes += carry_out(registry, condemn(registry), waiting)
    return Collected(objects=len(sizes), bytes=sum(sizes), dry_run=dry_run)


def condemn(registry: Registry) -> Sentence:
    run, sizes = uuid4().hex, _unnamed_blobs(registry)
    if not sizes:
        return Sentence(run, sizes, set())
    with registry.write() as session:
        # A run that was interrupted has left rows, and one that is still going gives them up.
        insert = upsert(session, CondemnedBlob)
        taking = insert.on_conflict_do_update(index_elements=["digest"], set_={"run": run})
        session.execute(taking, [{"digest": digest, "run": run} for digest in sorted(sizes)])
    return Sentence(run, sizes, leases.running_attempts(registry))


def carry_out(
    registry: Registry, sentence: Sentence, waiting: Callable[[int], object] = lambda _: None
) -> list[int]:
    """Remove what is still condemned and unnamed, and give its sizes."""
    _outlast(registry, sentence.witnesses, waiting)
    with registry.read() as session:
        named = held_blobs(session)
    removed = []
    for digest, size in sentence.sizes.items():
        ours = (CondemnedBlob.digest == digest) & (CondemnedBlob.run == sentence.run)
        with registry.write() as session:
            allow_long_pauses(session.connection())  # the lock must outlast the removal
            stands = session.scalar(delete(CondemnedBlob).where(ours).returning(CondemnedBlob.run))
            if stands and digest not in named:
                session.execute(delete(Chunk).where(Chunk.blob == digest))
                registry.storage.delete(blob_key(digest))
                removed.append(size)
    return removed


def _outlast(
    registry: Registry, attempts: set[tuple[str, int]], waiting: Callable[[int], object]
) -> None:
    told = 0
    while attempts := attempts & leases.running_attempts(registry):
        if len(attempts) != told:
            waiting(told := len(attempts))
        leases.requeue_silent(registry)  # there may be no worker left to do it
        time.sleep(_LOOK_SECONDS)


def _unnamed_blobs(registry: Registry) -> dict[str, int]:
    stored = {digest_in(entry.key): entry.size for entry in registry.storage.entries(BLOBS)}
    with registry.read() as session:
        named = held_blobs(session)
    return {digest: size for digest, size in stored.items() if digest and digest not in named}


def _leftovers(registry: Registry) -> Iterator[Entry]:
    """What killed processes left. A young object may be about to get its row."""
    with registry.read() as session:
        awaited = upload_parts(session)
    for prefix in (INCOMING, BLOBS):
        for entry in registry.storage.entries(prefix):
            is_old = entry.written_at < now() - KEPT_UNUSED
            if is_old and entry.key not in awaited and _PASSING_NAME.fullmatch(entry.key):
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
