"""What every kind of storage offers, and how its keys are formed."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Protocol

from onnxgate.domain.errors import Problem
from onnxgate.domain.files import Extent
from onnxgate.hashing import file_sha256

BLOCK = 2**20
_MAX_SKIPPED_BYTES = 2**17


BLOBS = "blobs/"


INCOMING = "incoming/"


_DIGEST = re.compile(r"[0-9a-f]{64}")


class ObjectInfo(NamedTuple):
    key: str
    size: int
    written_at: datetime


class Storage(Protocol):
    """Any call may raise `Unavailable`, which says that it is worth trying again later."""

    def put(self, key: str, source: Path) -> None:
        """Store a file durably, replacing any object of that key. `source` stays, unchanged."""

    def fetch(self, key: str, folder: Path) -> Path:
        """A local file with the object's bytes and name, which lasts as long as `folder`."""

    def read(self, key: str, offset: int, length: int) -> Iterator[bytes]: ...

    def local_path(self, key: str) -> Path | None:
        """The object's file, if it has one on this machine already."""

    def delete(self, key: str) -> None:
        """Remove an object, if it exists."""

    def size(self, key: str) -> int | None:
        """None if there is no such object."""

    def entries(self, prefix: str) -> Iterator[ObjectInfo]:
        """Every object under `BLOBS` or `INCOMING`, with any that was left half written."""

    def probe(self) -> None:
        """Raise a problem unless the storage can be used now."""


def blob_key(digest: str) -> str:
    return f"{BLOBS}{digest[:2]}/{digest}"


def digest_in(key: str) -> str | None:
    """The digest that a blob's key promises. None for any other key."""
    digest = key.rpartition("/")[2]
    return digest if _DIGEST.fullmatch(digest) and key == blob_key(digest) else None


def read_extents(storage: Storage, extents: Iterable[Extent]) -> Iterator[bytes]:
    """Extents that follow each other closely in one blob are read together, in one request."""
    run: deque[Extent] = deque()
    for extent in extents:
        if run and not _follows_closely(run[-1], extent):
            yield from _read_run(storage, run)
            run = deque()
        run.append(extent)
    if run:
        yield from _read_run(storage, run)


def _follows_closely(last: Extent, extent: Extent) -> bool:
    skipped = extent.offset - (last.offset + last.length)
    return extent.blob == last.blob and 0 <= skipped <= _MAX_SKIPPED_BYTES


def _read_run(storage: Storage, run: deque[Extent]) -> Iterator[bytes]:
    position, end = run[0].offset, run[-1].offset + run[-1].length
    for block in storage.read(blob_key(run[0].blob), position, end - position):
        while run and (start := run[0].offset - position) < len(block):
            yield block[max(0, start) : (stop := start + run[0].length)]
            if stop > len(block):
                break
            run.popleft()
        position += len(block)


def sha256_of(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        return file_sha256(path)
    except FileNotFoundError:
        return None


def damaged(key: str, how: str) -> Problem:
    return Problem("damaged_blob", f"The stored object {key} is {how}. Run `onnxgate fsck`.")
