"""Say where a model's files have chunks that a client names by their digests.

The index of chunks covers all models. A chunk counts only where it lies inside a file that the
caller may download, so an answer says nothing of any other file.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, islice

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.chunks import ChunkSearch, FileWithChunks, FoundChunks
from onnxgate.domain.files import Extent, FileView
from onnxgate.registry.catalog.lookup import find_model
from onnxgate.registry.catalog.published import find_visible
from onnxgate.registry.context import Registry
from onnxgate.store.tables.catalog import Chunk, Version

_KEYS_PER_QUERY = 500
#: A push searches this many of the newest versions, so that a long history does not slow it down.
_SEARCHED_VERSIONS = 100


def find_in_version(
    registry: Registry, actor: Actor, name: str, ref: str, search: ChunkSearch
) -> FoundChunks:
    """For a pull: every file of one version."""
    with registry.read() as session:
        version = find_visible(session, actor, find_model(session, actor, name, "consumer"), ref)
        wanted = _WantedChunks(session, search)
        files = [wanted.in_file(version.number, f, version.extents[f.path]) for f in version.files]
        return FoundChunks(files=files)


def find_in_model(registry: Registry, actor: Actor, name: str, search: ChunkSearch) -> FoundChunks:
    """For a push: every file of the newest upload, then each file that has a further chunk."""
    with registry.read() as session:
        model = find_model(session, actor, name, "writer")
        versions = (
            select(Version.number, Version.files, Version.extents)
            .where(Version.model_id == model.id, Version.deleted_at.is_(None))
            .order_by(Version.number.desc())
        )
        # An edit may have other weights, such as quantized ones, than the next push will have.
        upload = session.execute(versions.where(Version.parent.is_(None)).limit(1)).all()
        others = session.execute(versions.limit(_SEARCHED_VERSIONS if search.chunks else 1))
        wanted, found, seen = _WantedChunks(session, search), [], set[int]()
        for rank, (number, files, extents) in enumerate(chain(upload, others)):
            for file in (wanted.in_file(number, each, extents[each.path]) for each in files):
                indexes = {index for index, _ in file.chunks}
                if rank == 0 or not indexes <= seen:
                    found.append(file)
                    seen |= indexes
        return FoundChunks(files=found)


def chunk_locations(session: Session, digests: Collection[str]) -> dict[str, tuple[str, int]]:
    """The (blob, offset) of those chunks that are stored already, for whichever model."""
    found = {}
    pending = iter(digests)
    while batch := list(islice(pending, _KEYS_PER_QUERY)):
        for chunk in session.scalars(select(Chunk).where(Chunk.sha256.in_(batch))):
            found[chunk.sha256] = (chunk.blob, chunk.offset)
    return found


class _WantedChunks:
    def __init__(self, session: Session, search: ChunkSearch) -> None:
        # A digest has one length, so one that is listed again cannot multiply the answer.
        wanted = {sha256: (length, index) for index, (sha256, length) in enumerate(search.chunks)}
        self._indexes = {sha256: index for sha256, (_, index) in wanted.items()}
        locations = chunk_locations(session, wanted)
        #: The sorted (offset, length, index) of the chunks in each blob.
        self._by_blob: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        for sha256, (blob, offset) in locations.items():
            insort(self._by_blob[blob], (offset, *wanted[sha256]))

    def in_file(self, version: int, file: FileView, extents: list[Extent]) -> FileWithChunks:
        chunks = list(self._in_extents(extents))
        if (whole := self._indexes.get(file.sha256)) is not None:
            chunks.append((whole, 0))
        return FileWithChunks(version=version, path=file.path, size=file.size, chunks=chunks)

    def _in_extents(self, extents: list[Extent]) -> Iterator[tuple[int, int]]:
        start = 0
        for blob, first, size in extents:
            chunks, end = self._by_blob.get(blob, []), first + size
            inside = chunks[bisect_left(chunks, (first,)) : bisect_left(chunks, (end,))]
            for offset, length, index in inside:
                if offset + length <= end:
                    yield index, start + offset - first
            start += size
