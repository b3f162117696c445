"""Put a job's files into storage, as extents over as few new bytes as possible."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from onnxgate.domain.chunks import chunk_ranges
from onnxgate.domain.errors import Problem
from onnxgate.domain.files import Extent, LocalExtent, StoredFile, joined
from onnxgate.registry.jobs import inputs
from onnxgate_workers.engine.content import Content, Files, contents
from onnxgate_workers.jobs.attempt import Attempt


@dataclass(frozen=True)
class WeightChunk:
    path: str
    start: int
    length: int
    sha256: str


def store(attempt: Attempt, *groups: Files) -> list[list[StoredFile]]:
    """Store groups of files. All their bytes that are not in a blob yet become one new blob."""
    offsets: dict[LocalExtent, int] = {}
    size = 0
    for extent in (e for files in groups for extents in files.values() for e in extents):
        if extent.path not in attempt.blobs and extent not in offsets:
            offsets[extent] = size
            size += extent.length
    blob = _put(attempt, Content(offsets)) if size else ""

    def stored(extent: LocalExtent) -> Extent:
        if extent in offsets:
            return Extent(blob, offsets[extent], extent.length)
        return Extent(attempt.blobs[extent.path], extent.offset, extent.length)

    return [
        [
            StoredFile(
                path=path,
                size=sum(extent.length for extent in extents),
                sha256=attempt.digest(extents).result(),
                extents=joined(map(stored, extents)),
            )
            for path, extents in files.items()
        ]
        for files in groups
    ]


def unstored(attempt: Attempt, *groups: Files) -> list[list[StoredFile]]:
    """What `store` would return, without storing anything, and so without extents."""
    return [
        [
            StoredFile(
                path=path,
                size=len(Content(extents)),
                sha256=attempt.digest(extents).result(),
                extents=[],
            )
            for path, extents in files.items()
        ]
        for files in groups
    ]


def store_file(attempt: Attempt, path: str, extents: list[LocalExtent]) -> StoredFile:
    [[file]] = store(attempt, {path: extents})
    return file


def weight_chunks(
    files: Files, weights: Mapping[str, Iterable[tuple[int, int]]]
) -> list[WeightChunk]:
    chunks = []
    for path, extents in files.items():
        content = Content(extents)
        for start, length in chunk_ranges(weights[path]):
            digest = hashlib.sha256(content.part(start, length).read()).hexdigest()
            chunks.append(WeightChunk(path, start, length, digest))
    return chunks


def deduplicate(attempt: Attempt, files: Files, chunks: list[WeightChunk]) -> Files:
    """The same files, with each chunk that is stored already, or came earlier, taken from there."""
    known = inputs.known_chunks(attempt.registry, {chunk.sha256 for chunk in chunks})
    sources: dict[str, list[LocalExtent]] = {}
    shared: Files = {}
    for path, extents in files.items():
        content, position = Content(extents), 0
        shared[path] = []
        for chunk in (chunk for chunk in chunks if chunk.path == path):
            if chunk.sha256 not in sources:
                own = content.part(chunk.start, chunk.length)
                copy = _stored_copy(attempt, own, known.get(chunk.sha256))
                sources[chunk.sha256] = copy or own.extents
            shared[path] += content.part(position, chunk.start - position).extents
            shared[path] += sources[chunk.sha256]
            position = chunk.start + chunk.length
        shared[path] += content.part(position, len(content) - position).extents
    return shared


def chunk_locations(
    attempt: Attempt, files: list[StoredFile], chunks: list[WeightChunk]
) -> dict[str, tuple[str, int]]:
    """The (blob, offset) at which each chunk now lies."""
    stored = contents(attempt.local_files(files))
    locations = {c.sha256: stored[c.path].part(c.start, c.length).extents for c in chunks}
    return {
        key: (attempt.blobs[at[0].path], at[0].offset)
        for key, at in locations.items()
        if len(at) == 1
    }


def _stored_copy(
    attempt: Attempt, chunk: Content, location: tuple[str, int] | None
) -> list[LocalExtent] | None:
    """Compared byte by byte, so that a damaged blob cannot spread to a new version."""
    if location is None:
        return None
    try:
        copy = attempt.local([Extent(*location, len(chunk))])
        return copy if Content(copy).read() == chunk.read() else None
    except (Problem, FileNotFoundError):
        return None


def _put(attempt: Attempt, content: Content) -> str:
    digest = attempt.digest(content.extents)
    source = Path(content.extents[0].path)
    if content.extents != Content.of(source).extents:
        content.save(source := attempt.folder / uuid4().hex)
    attempt.put(digest.result(), source)
    return digest.result()
