"""A file is its SHA-256 and an ordered list of extents over immutable blobs."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from onnxgate.domain.base import Record

GRAPH_FILE = "model.onnx"


class Extent(NamedTuple):
    """A range of bytes in a stored blob, which is named by its digest."""

    blob: str
    offset: int
    length: int


class LocalExtent(NamedTuple):
    """A range of bytes in a file on this machine. The engine sees only these."""

    path: str
    offset: int
    length: int


ExtentT = TypeVar("ExtentT", Extent, LocalExtent)


class FileView(Record):
    path: str
    size: int
    sha256: str


class StoredFile(FileView):
    extents: list[Extent]


def cut(extents: Iterable[ExtentT], start: int, length: int) -> Iterator[ExtentT]:
    """Yield the extents of `length` bytes from `start`."""
    for extent in extents:
        if length <= 0:
            return
        if start < extent.length:
            taken = min(extent.length - start, length)
            yield type(extent)(extent[0], extent.offset + start, taken)
            length -= taken
        start = max(0, start - extent.length)


def joined(extents: Iterable[ExtentT]) -> list[ExtentT]:
    """The same bytes in as few extents as possible."""
    result: list[ExtentT] = []
    for extent in extents:
        last = result[-1] if result else None
        if last and last[0] == extent[0] and last.offset + last.length == extent.offset:
            result[-1] = last._replace(length=last.length + extent.length)
        elif extent.length:
            result.append(extent)
    return result


def version_digest(files: Sequence[FileView]) -> str:
    """A single file's own SHA-256; for several, that of their sorted `sha256sum` listing."""
    if len(files) == 1:
        return f"sha256:{files[0].sha256}"
    ordered = sorted(files, key=lambda file: file.path)
    listing = "".join(f"{file.sha256}  {file.path}\n" for file in ordered)
    return f"sha256:{hashlib.sha256(listing.encode()).hexdigest()}"


def inner_path(path: str) -> str | None:
    """The plain form of a relative path, or None if it could lead out of its folder."""
    forward = path.replace("\\", "/")
    parts = [part for part in forward.split("/") if part not in ("", ".")]
    absolute = forward.startswith("/") or forward[1:3] == ":/"
    if absolute or not parts or ".." in parts or not forward.isprintable():
        return None
    return "/".join(parts)
