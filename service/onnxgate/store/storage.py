"""Immutable objects by key: content-addressed blobs, and uploads that wait for their job."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname
from uuid import uuid4

from onnxgate.domain.errors import Invalid, Problem, Unavailable
from onnxgate.domain.files import Extent
from onnxgate.settings import Settings
from onnxgate.store.cache import BlobCache, link_or_copy

BLOCK = 2**20
BLOBS = "blobs/"
INCOMING = "incoming/"
_DIGEST = re.compile(r"[0-9a-f]{64}")


class Entry(NamedTuple):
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

    def entries(self, prefix: str) -> Iterator[Entry]:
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
    for extent in extents:
        yield from storage.read(blob_key(extent.blob), extent.offset, extent.length)


def sha256_of(path: Path) -> str | None:
    """None if there is no such file."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None


def damaged(key: str, how: str) -> Problem:
    return Problem("damaged_blob", f"The stored object {key} is {how}. Run `onnxgate fsck`.")


def open_storage(settings: Settings) -> Storage:
    url = urlsplit(settings.storage_url or "")
    if url.scheme == "file":
        return FolderStorage(Path(url2pathname(url.path)))
    if url.scheme == "s3" and url.netloc:
        return _open_s3(url.netloc, url.path.strip("/"), settings)
    if url.scheme:
        raise Invalid(
            "invalid_setting", "ONNXGATE_STORAGE_URL must be a folder, or s3://bucket/prefix."
        )
    return FolderStorage(Path(settings.storage_url or settings.data_dir).resolve())


def _open_s3(bucket: str, prefix: str, settings: Settings) -> Storage:
    try:
        from onnxgate.store.s3 import S3Storage
    except ModuleNotFoundError as error:
        cure = "Install onnxgate with its `s3` extra."
        raise Invalid("missing_extra", f"S3 storage needs {error.name}. {cure}") from None
    return S3Storage(bucket, prefix, BlobCache(settings.data_dir / "cache", settings.cache_bytes))


class FolderStorage:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, source: Path) -> None:
        target = self._root / key
        missing = [folder for folder in target.parents if not folder.exists()]
        target.parent.mkdir(parents=True, exist_ok=True)
        arriving = target.with_name(f".{uuid4().hex}")
        try:
            link_or_copy(source, arriving)
            os.utime(arriving)
            _sync(arriving)
            arriving.replace(target)
        finally:
            arriving.unlink(missing_ok=True)
        for entry in (target, *missing):
            _sync(entry.parent)

    def fetch(self, key: str, folder: Path) -> Path:
        if (path := self.local_path(key)) is None:
            raise damaged(key, "missing")
        return path

    def read(self, key: str, offset: int, length: int) -> Iterator[bytes]:
        with self.fetch(key, self._root).open("rb", buffering=0) as file:
            file.seek(offset)
            while length:
                if not (block := file.read(min(BLOCK, length))):
                    raise damaged(key, "cut short")
                length -= len(block)
                yield block

    def local_path(self, key: str) -> Path | None:
        path = self._root / key
        return path if path.is_file() else None

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)

    def size(self, key: str) -> int | None:
        try:
            return (self._root / key).stat().st_size
        except FileNotFoundError:
            return None

    def entries(self, prefix: str) -> Iterator[Entry]:
        for folder, _, names in os.walk(self._root / prefix):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    written_at = datetime.fromtimestamp(status.st_mtime, UTC)
                    yield Entry(path.relative_to(self._root).as_posix(), status.st_size, written_at)

    def probe(self) -> None:
        nearest = next(folder for folder in (self._root, *self._root.parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)):
            raise Unavailable("storage_unavailable", f"Cannot write to the folder {self._root}.")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
