"""A delta describes a file as copies from other files, and the new bytes between them."""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Annotated, Generic, NamedTuple, Self, TypeVar

from pydantic import Field, model_validator

from onnxgate.domain.base import Document, Name, VersionNumber
from onnxgate.domain.chunks import MAX_ITEMS, Length, Offset, Range, Sha256

#: A changed chunk is compared in blocks, which are smaller than a row of most embedding tables.
BLOCK_BYTES = 512
CHECKSUM_BYTES = 4
_BYTES_AT_ONCE = 1024 * BLOCK_BYTES
#: The most bytes whose checksums one request may ask for.
MAX_COMPARED_BYTES = 16 * 2**20
#: The largest part that one delta may describe, since a few bytes make the server write it all.
MAX_DELTA_BYTES = 256 * 2**20

SourceT_co = TypeVar("SourceT_co", covariant=True)
SourceT = TypeVar("SourceT")


class Copy(NamedTuple, Generic[SourceT_co]):
    """The `length` bytes at `start` of the wanted file are those at `offset` of `source`."""

    start: int
    length: int
    source: SourceT_co
    offset: int

    @property
    def end(self) -> int:
        return self.start + self.length

    def between(self, start: int, end: int) -> "Copy[SourceT_co]":
        """The part inside a range. Its length is not positive if there is none."""
        first, last = max(start, self.start), min(end, self.end)
        return Copy(first, last - first, self.source, self.offset + first - self.start)

    def continues_in(self, other: "Copy[object]") -> bool:
        following = (self.end, self.source, self.offset + self.length)
        return (other.start, other.source, other.offset) == following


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

    size: Annotated[Length, Field(le=MAX_DELTA_BYTES)]
    sha256: Sha256
    sources: Annotated[list[tuple[VersionNumber, Name]], Field(max_length=MAX_ITEMS)]
    """The version and the path of each file to copy from."""
    copies: Annotated[list[tuple[Offset, Length, Offset, Offset]], Field(max_length=MAX_ITEMS)]
    """For each, its start in the part, its length, its source's index and its start there."""

    @model_validator(mode="after")
    def _fit(self) -> Self:
        if _end_of(copy[:2] for copy in self.copies) > self.size:
            raise ValueError("a copy ends after `size`")
        if len(set(self.sources)) < len(self.sources):
            raise ValueError("`sources` has a file twice")
        if any(source >= len(self.sources) for _, _, source, _ in self.copies):
            raise ValueError("a copy names an index that `sources` lacks")
        return self


def in_order(copies: Iterable[Copy[SourceT]]) -> list[Copy[SourceT]]:
    """The same bytes in copies that ascend and do not overlap. Those that fit together are one."""
    ordered: list[Copy[SourceT]] = []
    for whole in sorted(copies, key=attrgetter("start")):
        last = ordered[-1] if ordered else None
        if (copy := whole.between(last.end if last else 0, whole.end)).length <= 0:
            continue
        if last and last.continues_in(copy):
            ordered[-1] = last._replace(length=last.length + copy.length)
        else:
            ordered.append(copy)
    return ordered


def spans(copies: Sequence[Copy[SourceT]], start: int, end: int) -> Iterator[Copy[SourceT | None]]:
    """Cover a range exactly, with copies that are in order. The bytes between have no source."""
    for index in range(bisect_right(copies, start, key=attrgetter("end")), len(copies)):
        if (copy := copies[index].between(start, end)).length <= 0:
            break
        if start < copy.start:
            yield Copy(start, copy.start - start, None, 0)
        yield copy
        start = copy.end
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


def checksums(data: bytes) -> list[int]:
    """The CRC-32 of each block. They only propose copies: a SHA-256 verifies the result."""
    view = memoryview(data)
    return [zlib.crc32(view[at : at + BLOCK_BYTES]) for at in range(0, len(view), BLOCK_BYTES)]


def range_checksums(lengths: Iterable[int], blocks: Iterable[bytes]) -> Iterator[int]:
    """Those of several ranges, from one stream of their bytes, of which little is held at once."""
    stream = _Stream(blocks)
    for length in lengths:
        for at in range(0, length, _BYTES_AT_ONCE):
            yield from checksums(b"".join(stream.take(min(_BYTES_AT_ONCE, length - at))))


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
        if self._unread or any(self._blocks):
            raise WrongLength


def _end_of(ranges: Iterable[Range]) -> int:
    end = 0
    for start, length in ranges:
        if start < end:
            raise ValueError("the ranges must ascend, and must not overlap")
        end = start + length
    return end
