"""A file's bytes as extents over local files, so that large parts are referenced, not copied."""

import hashlib
import io
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Self
from uuid import uuid4

from onnxgate.domain.errors import Problem
from onnxgate.domain.files import GRAPH_FILE, LocalExtent, cut, joined

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

#: A version's files by path, in the form that crosses into and out of the sandbox.
Files = dict[str, list[LocalExtent]]

BLOCK = 2**20
_WINDOW = 2**16


class Content:
    def __init__(self, extents: Iterable[LocalExtent]) -> None:
        self.extents = joined(extents)
        self._starts = list(accumulate((extent.length for extent in self.extents), initial=0))
        self._window = (0, b"")

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls([LocalExtent(str(path), 0, path.stat().st_size)])

    @classmethod
    def written(cls, blocks: Iterable[bytes], scratch: Path) -> Self:
        """Write new bytes to a file of their own."""
        path = scratch / uuid4().hex
        with path.open("wb") as file:
            file.writelines(blocks)
        return cls.of(path)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: slice) -> bytes:
        """Read a range. Small reads, such as a scanner's, are served from a window."""
        start, stop, _ = index.indices(len(self))
        base, window = self._window
        if start < base or stop > base + len(window):
            base, window = start, self.part(start, max(stop - start, _WINDOW)).read()
            self._window = (base, window) if len(window) <= _WINDOW else (0, b"")
        return window[start - base : stop - base]

    def part(self, start: int, length: int) -> "Content":
        first = bisect_right(self._starts, start) - 1
        following = (self.extents[index] for index in range(first, len(self.extents)))
        return Content(cut(following, start - self._starts[first], length))

    def blocks(self, size: int = BLOCK) -> Iterator[bytes]:
        for extent in self.extents:
            with Path(extent.path).open("rb", buffering=0) as file:
                position, end = extent.offset, extent.offset + extent.length
                while position < end:
                    block = os.pread(file.fileno(), min(size, end - position), position)
                    if not block:
                        raise _cut_short(extent)
                    position += len(block)
                    yield block

    def read(self) -> bytes:
        return b"".join(self.blocks(2**30))

    def read_into(self, target: memoryview, start: int) -> int:
        """Read as much as fits, up to the end of one extent. Returns the number of bytes."""
        if start >= len(self) or not target:
            return 0
        index = bisect_right(self._starts, start) - 1
        extent, skipped = self.extents[index], start - self._starts[index]
        with io.FileIO(extent.path) as file:
            file.seek(extent.offset + skipped)
            if not (count := file.readinto(target[: extent.length - skipped])):
                raise _cut_short(extent)
        return count

    def same_as(self, other: "Content") -> bool:
        """Ranges that are the same extent, such as unchanged weights, are not read."""
        if len(self) != len(other):
            return False
        for start, end in pairwise(sorted({*self._starts, *other._starts})):
            ours, theirs = self.part(start, end - start), other.part(start, end - start)
            if ours.extents != theirs.extents and any(
                ours.part(offset, BLOCK).read() != theirs.part(offset, BLOCK).read()
                for offset in range(0, end - start, BLOCK)
            ):
                return False
        return True

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for block in self.blocks():
            digest.update(block)
        return digest.hexdigest()

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self), _WINDOW)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as target:
            for extent in self.extents:
                target.writelines(Content([_copy_in_kernel(extent, target.fileno())]).blocks())
                target.flush()


def contents(files: Mapping[str, Iterable[LocalExtent]]) -> dict[str, Content]:
    return {path: Content(extents) for path, extents in files.items()}


def extents_of(files: Mapping[str, Content]) -> Files:
    return {path: content.extents for path, content in files.items()}


def save_files(files: Mapping[str, Content], scratch: Path) -> Path:
    """Write a model's files to a new folder, and return the path of its graph."""
    folder = scratch / uuid4().hex
    for path, content in files.items():
        content.save(folder / path)
    return folder / GRAPH_FILE


def _cut_short(extent: LocalExtent) -> Problem:
    return Problem("damaged_blob", f"{Path(extent.path).name} is cut short.")


def _copy_in_kernel(extent: LocalExtent, target: int) -> LocalExtent:
    """Copy what the system can copy or share by itself, and return the rest."""
    offset, left = extent.offset, extent.length
    if hasattr(os, "copy_file_range"):
        with Path(extent.path).open("rb", buffering=0) as source, suppress(OSError):
            while left and (copied := os.copy_file_range(source.fileno(), target, left, offset)):
                offset, left = offset + copied, left - copied
    return LocalExtent(extent.path, offset, left)


class _Reader(io.RawIOBase):
    def __init__(self, content: Content) -> None:
        self._content = content
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._content))[whence]
        if position < 0:
            raise OSError("cannot seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        count = self._content.read_into(memoryview(buffer).cast("B"), self._position)
        self._position += count
        return count
