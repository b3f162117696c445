"""Put a job's files into storage, as extents over as few new bytes as possible."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from onnxgate.domain.errors import Problem
from onnxgate.domain.files import Extent, StoredFile, joined
from onnxgate.registry.jobs import inputs
from onnxgate_workers.engine.content import Content, Files
from onnxgate_workers.jobs.attempt import Attempt

#: Tensors are shared in pieces, so that a partly retrained one costs only its changed part.
_CHUNK_BYTES = 2**20
_MIN_CHUNK_BYTES = 4096


@dataclass(frozen=True)
class Chunk:
    path: str
    start: int
    length: int
    sha256: str


def store(attempt: Attempt, *groups: Files) -> list[list[StoredFile]]:
    """Store groups of files. All their bytes that are not in a blob yet become one new blob."""
    offsets: dict[Extent, int] = {}
    size = 0
    for extent in (e for files in groups for extents in files.values() for e in extents):
        if extent.blob not in attempt.blobs and extent not in offsets:
            offsets[extent] = size
            size += extent.length
    blob = _put(attempt, Content(offsets)) if size else ""

    def stored(extent: Extent) -> Extent:
        if extent in offsets:
            return Extent(blob, offsets[extent], extent.length)
        return extent._replace(blob=attempt.blobs[extent.blob])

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


def weight_chunks(files: Files, weights: Mapping[str, Iterable[tuple[int, int]]]) -> list[Chunk]:
    pieces = []
    for path, extents in files.items():
        content = Content(extents)
        for start, length in _chunk_ranges(weights[path]):
            digest = hashlib.sha256(content.part(start, length).read()).hexdigest()
            pieces.append(Chunk(path, start, length, digest))
    return pieces


def deduplicate(attempt: Attempt, files: Files, pieces: list[Chunk]) -> Files:
    """The same files, with each piece that is stored already, or came earlier, taken from there."""
    known = inputs.known_chunks(attempt.registry, {piece.sha256 for piece in pieces})
    sources: dict[str, list[Extent]] = {}
    shared: Files = {}
    for path, extents in files.items():
        content, position = Content(extents), 0
        shared[path] = []
        for piece in (piece for piece in pieces if piece.path == path):
            if piece.sha256 not in sources:
                own = content.part(piece.start, piece.length)
                twin = _stored_copy(attempt, own, known.get(piece.sha256))
                sources[piece.sha256] = twin or own.extents
            shared[path] += content.part(position, piece.start - position).extents
            shared[path] += sources[piece.sha256]
            position = piece.start + piece.length
        shared[path] += content.part(position, len(content) - position).extents
    return shared


def chunk_locations(files: list[StoredFile], pieces: list[Chunk]) -> dict[str, tuple[str, int]]:
    """The (blob, offset) at which each piece now lies."""
    stored = {file.path: Content(file.extents) for file in files}
    places = {p.sha256: stored[p.path].part(p.start, p.length).extents for p in pieces}
    return {key: (at[0].blob, at[0].offset) for key, at in places.items() if len(at) == 1}


def _chunk_ranges(tensors: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    covered = 0
    for offset, length in tensors:
        if offset >= covered and length >= _MIN_CHUNK_BYTES:  # external tensors may overlap
            covered = offset + length
            for start in range(offset, covered, _CHUNK_BYTES):
                yield start, min(_CHUNK_BYTES, covered - start)


def _stored_copy(
    attempt: Attempt, piece: Content, place: tuple[str, int] | None
) -> list[Extent] | None:
    """Compared byte by byte, so that a damaged blob cannot spread to a new version."""
    if place is None:
        return None
    try:
        twin = attempt.local([Extent(*place, len(piece))])
        return twin if Content(twin).read() == piece.read() else None
    except (Problem, FileNotFoundError):
        return None


def _put(attempt: Attempt, content: Content) -> str:
    digest = attempt.digest(content.extents)
    source = Path(content.extents[0].blob)
    if content.extents != Content.of(source).extents:
        content.save(source := attempt.folder / uuid4().hex)
    attempt.put(digest.result(), source)
    return digest.result()
