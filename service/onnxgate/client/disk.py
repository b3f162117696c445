"""The client's own files: its cache folder, locks, and digests of what is on disk."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from onnxgate.domain.files import FileView


def cache_folder() -> Path:
    if chosen := os.environ.get("ONNXGATE_CLIENT_CACHE"):
        return Path(chosen).expanduser()
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(caches, "onnxgate")


def key_of(*parts: object) -> str:
    """A file name for anything."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold a folder or a file against other processes, where its file system has locks.

    Gives False if another holds it and `wait` is off. The lock needs no file, and dies with us.
    """
    if sys.platform == "win32":
        yield True
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            ours = True
        except OSError as error:
            ours = not isinstance(error, BlockingIOError)
        yield ours
    finally:
        os.close(descriptor)


def holds(path: Path, file: FileView) -> bool:
    """Whether a path has a file's bytes. One process reads an unchanged file only once."""
    if not path.is_file() or (stat := path.stat()).st_size != file.size:
        return False
    return _sha256(path.absolute(), stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns) == file.sha256


@lru_cache(maxsize=65_536)
def _sha256(path: Path, *_state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, and never a part."""
    arriving = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        arriving.write_bytes(content)
        flush(arriving)
        arriving.replace(path)
    finally:
        arriving.unlink(missing_ok=True)
