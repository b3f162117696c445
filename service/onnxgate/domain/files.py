"""A file is its SHA-256 and an ordered list of extents over immutable blobs."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from onnxgate.domain.base import Record

GRAPH_FILE = "model.onnx"


class Extent(NamedTuple):
    """A run of bytes. `blob` is a digest once stored, and a local path inside a job."""

    blob: str
    offset: int
    length: int


class FileView(Record):
    path: str
    size: int
    sha256: str


class StoredFile(FileView):
    extents: list[Extent]


def cut(extents: Iterable[Extent], start: int, length: int) -> Iterator[Extent]:
    """Yield the extents of `length` bytes from `start`."""
    for extent in extents:
        if length <= 0:
            return
        if start < extent.length:
            taken = min(extent.length - start, length)
            yield Extent(extent.blob, extent.offset + start, taken)
            length -= taken
        start = max(0, start - extent.length)


def joined(extents: Iterable[Extent]) -> list[Extent]:
    """The same bytes in as few extents as possible."""
    result: list[Extent] = []
    for extent in extents:
        last = result[-1] if result else None
        if last and last.blob == extent.blob and last.offset + last.length == extent.offset:
            result[-1] = last._replace(length=last.length + extent.length)
        elif extent.length:
            result.append(extent)
    return result


def version_digest(files: Sequence[FileView]) -> str:
    """A lone file's own SHA-256; for several, that of their sorted `sha256sum` listing."""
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
