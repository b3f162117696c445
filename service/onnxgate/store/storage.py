"""Immutable objects by key: content-addressed blobs, and uploads that wait for their job."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname
from uuid import uuid4

from onnxgate.domain.errors import Invalid, Problem
from onnxgate.domain.files import Extent
from onnxgate.settings import Settings

BLOCK = 2**20


class Storage(Protocol):
    def put(self, key: str, source: Path) -> None:
        """Store a file durably, replacing any object of that key. `source` stays, unchanged."""

    def fetch(self, key: str, folder: Path) -> Path:
        """A local file with the object's bytes and name, which lasts as long as `folder`."""

    def read(self, key: str, offset: int, length: int) -> Iterator[bytes]: ...

    def local_path(self, key: str) -> Path | None:
        """The object's file, if it has one on this machine already."""

    def delete(self, key: str) -> None:
        """Remove an object, if it exists."""


def blob_key(digest: str) -> str:
    return f"blobs/{digest[:2]}/{digest}"


def read_extents(storage: Storage, extents: Iterable[Extent]) -> Iterator[bytes]:
    for extent in extents:
        yield from storage.read(blob_key(extent.blob), extent.offset, extent.length)


def damaged(key: str, how: str) -> Problem:
    return Problem("damaged_blob", f"The stored object {key} is {how}. Run `onnxgate fsck`.")


def open_storage(settings: Settings) -> Storage:
    url = urlsplit(settings.storage_url or "")
    if url.scheme == "file":
        return FolderStorage(Path(url2pathname(url.path)))
    if url.scheme:
        raise Invalid("invalid_setting", "ONNXGATE_STORAGE_URL must be a folder.")
    return FolderStorage(Path(settings.storage_url or settings.data_dir).resolve())


class FolderStorage:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, source: Path) -> None:
        target = self._root / key
        missing = [folder for folder in target.parents if not folder.exists()]
        target.parent.mkdir(parents=True, exist_ok=True)
        arriving = target.with_name(f".{uuid4().hex}")
        try:
            try:
                arriving.hardlink_to(source)
            except OSError:  # another file system, or one without links
                shutil.copyfile(source, arriving)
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


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
