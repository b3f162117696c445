"""A delta describes a file as copies from other files, and the new bytes between them."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Annotated, Generic, NamedTuple, Self, TypeVar

from pydantic import Field, model_validator

from onnxgate.domain.base import Document, Name, VersionNumber
from onnxgate.domain.chunks import MAX_ITEMS, Length, Offset, Range, Sha256

#: A changed chunk is compared in blocks, which are smaller than a row of most embedding tables.
BLOCK_BYTES = 512
CHECKSUM_BYTES = 4
#: The most bytes whose checksums one request may ask for.
MAX_COMPARED_BYTES = 16 * 2**20

SourceT_co = TypeVar("SourceT_co", covariant=True)
SourceT = TypeVar("SourceT")


class Copy(NamedTuple, Generic[SourceT_co]):
    """The `length` bytes at `start` of the wanted file are those at `offset` of `source`."""

    start: int
    length: int
    source: SourceT_co
    offset: int


class WrongLength(ValueError):
    """A delta's bytes are fewer or more than its ranges need."""


class Ranges(Document):
    ranges: Annotated[list[tuple[Offset, Length]], Field(min_length=1, max_length=MAX_ITEMS)]
    """The start and the length of each, in ascending order."""

    @model_validator(mode="after")
    def _ascend(self) -> Self:
        _end_of(self.ranges)
        return self


class Delta(Document):
    """The first line of a part that is sent as a delta. The part's new bytes follow it."""

    size: Length
    sha256: Sha256
    sources: Annotated[list[tuple[VersionNumber, Name]], Field(max_length=MAX_ITEMS)]
    """The version and the path of each file to copy from."""
    copies: Annotated[list[tuple[Offset, Length, Offset, Offset]], Field(max_length=MAX_ITEMS)]
    """For each, its start in the part, its length, its source's index and its start there."""

    @model_validator(mode="after")
    def _fit(self) -> Self:
        if _end_of(copy[:2] for copy in self.copies) > self.size:
            raise ValueError("a copy ends after `size`")
        if any(source >= len(self.sources) for _, _, source, _ in self.copies):
            raise ValueError("a copy names an index that `sources` lacks")
        return self


def spans(copies: Iterable[Copy[SourceT]], start: int, end: int) -> Iterator[Copy[SourceT | None]]:
    """Cover a range exactly, from sorted copies that may overlap. New bytes have no source."""
    for copy in copies:
        if copy.start >= end:
            break
        first, last = max(start, copy.start), min(end, copy.start + copy.length)
        if first < last:
            if start < first:
                yield Copy(start, first - start, None, 0)
            yield Copy(first, last - first, copy.source, copy.offset + first - copy.start)
            start = last
    if start < end:
        yield Copy(start, end - start, None, 0)


def new_ranges(pieces: Iterable[Copy[object]]) -> list[Range]:
    return [(span.start, span.length) for span in pieces if span.source is None]


def assemble(
    pieces: Iterable[Copy[object]], new: Iterable[bytes], copied: Iterable[bytes]
) -> Iterator[memoryview]:
    """The bytes of some spans, from one stream of all their new bytes and one of all the others."""
    new_stream, copied_stream = _Stream(new), _Stream(copied)
    for span in pieces:
        yield from (new_stream if span.source is None else copied_stream).take(span.length)
    new_stream.require_end()
    copied_stream.require_end()


def checksums(data: bytes | memoryview) -> list[int]:
    """The CRC-32 of each block. They only propose copies: a SHA-256 verifies the result."""
    view = memoryview(data)
    return [zlib.crc32(view[at : at + BLOCK_BYTES]) for at in range(0, len(view), BLOCK_BYTES)]


class _Stream:
    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._unread = memoryview(b"")

    def take(self, length: int) -> Iterator[memoryview]:
        while length:
            if not (unread := self._unread or memoryview(next(self._blocks, b""))):
                raise WrongLength
            taken, self._unread = unread[:length], unread[length:]
            length -= len(taken)
            yield taken

    def require_end(self) -> None:
        if self._unread or next(self._blocks, None):
            raise WrongLength


def _end_of(ranges: Iterable[Range]) -> int:
    end = 0
    for start, length in ranges:
        if start < end:
            raise ValueError("the ranges must ascend, and must not overlap")
        end = start + length
    return end
