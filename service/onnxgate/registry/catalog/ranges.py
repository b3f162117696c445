"""Read many ranges of a version's files, for a client that has the rest of their bytes."""

import hashlib
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import IO

from onnxgate.domain.auth import Actor
from onnxgate.domain.deltas import (
    MAX_COMPARED_BYTES,
    Copy,
    Delta,
    Ranges,
    WrongLength,
    assemble,
    range_checksums,
    spans,
)
from onnxgate.domain.errors import Conflict, Invalid, Problem, byte_size
from onnxgate.domain.files import Extent, StoredFile, cut
from onnxgate.registry.catalog.versions import find_file
from onnxgate.registry.context import Registry
from onnxgate.store.storage.base import BLOCK, read_extents


def read_ranges(
    registry: Registry, actor: Actor, name: str, ref: str, path: str, request: Ranges
) -> Iterator[bytes]:
    file = _IndexedFile(find_file(registry, actor, name, ref, path))
    extents = [extent for each in request.ranges for extent in file.cut(*each)]
    return read_extents(registry.storage, extents)


def block_checksums(
    registry: Registry, actor: Actor, name: str, ref: str, path: str, request: Ranges
) -> bytes:
    lengths = [length for _, length in request.ranges]
    if sum(lengths) > MAX_COMPARED_BYTES:
        limit = byte_size(MAX_COMPARED_BYTES)
        raise Invalid("invalid_request", f"Ask for the checksums of at most {limit} at a time.")
    found = list(range_checksums(lengths, read_ranges(registry, actor, name, ref, path, request)))
    return struct.pack(f">{len(found)}I", *found)


def expand_delta(
    registry: Registry, actor: Actor, name: str, delta: Delta, new: IO[bytes]
) -> Iterator[memoryview]:
    """An upload's part in full. Once stored it depends on no blob, so `gc` cannot harm it."""
    files = [_IndexedFile(find_file(registry, actor, name, *source)) for source in delta.sources]
    copies = [Copy(*copy) for copy in delta.copies]
    extents = [extent for c in copies for extent in files[c.source].cut(c.offset, c.length)]
    new_blocks, digest = iter(partial(new.read, BLOCK), b""), hashlib.sha256()
    try:
        for block in assemble(spans(copies, 0, delta.size), new_blocks, _copied(registry, extents)):
            digest.update(block)
            yield block
    except WrongLength:
        raise Invalid(
            "invalid_request", "The bytes after the first line do not fill the gaps between copies."
        ) from None
    if digest.hexdigest() != delta.sha256:
        raise _not_copied("The copies and the new bytes do not have the part's SHA-256.")


def _copied(registry: Registry, extents: list[Extent]) -> Iterator[bytes]:
    try:
        yield from read_extents(registry.storage, extents)
    except (Problem, FileNotFoundError) as error:
        if isinstance(error, Problem) and error.code != "damaged_blob":
            raise
        raise _not_copied("A file to copy from was just deleted, or is damaged.") from None


def _not_copied(cause: str) -> Conflict:
    return Conflict("delta_mismatch", f"{cause} Send all the bytes of the part.")


class _IndexedFile:
    """Cuts a range out of a file without going through all the extents before it."""

    def __init__(self, file: StoredFile) -> None:
        self._file = file
        self._starts = list(accumulate((extent.length for extent in file.extents), initial=0))

    def cut(self, start: int, length: int) -> Iterator[Extent]:
        file = self._file
        if start + length > file.size:
            raise Invalid("bad_range", f"`{file.path}` has only {file.size} bytes.")
        first = bisect_right(self._starts, start) - 1
        following = (file.extents[index] for index in range(first, len(file.extents)))
        return cut(following, start - self._starts[first], length)
