"""The client's own files: its cache folder, locks, and digests of what is on disk."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from onnxgate.domain.files import FileView
from onnxgate.hashing import file_sha256


def cache_folder() -> Path:
    if configured := os.environ.get("ONNXGATE_CLIENT_CACHE"):
        return Path(configured).expanduser()
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(caches, "onnxgate")


def hashed_name(*parts: object) -> str:
    """A safe file name that is derived from any values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Lock a folder or a file against other processes, if its file system has locks.

    Yields False if it is already locked and `wait` is off. The lock ends with this process.
    """
    if sys.platform == "win32":
        yield True
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            acquired = True
        except OSError as error:
            acquired = not isinstance(error, BlockingIOError)
        yield acquired
    finally:
        os.close(descriptor)


def file_matches(path: Path, file: FileView) -> bool:
    """Whether `path` has the size and digest of `file`. An unchanged file is read only once."""
    if not path.is_file() or (stat := path.stat()).st_size != file.size:
        return False
    return _sha256(path.absolute(), stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns) == file.sha256


@lru_cache(maxsize=65_536)
def _sha256(path: Path, *_state: int) -> str:
    return file_sha256(path)


def fsync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_atomically(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, and never a part."""
    temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        temporary.write_bytes(content)
        fsync_file(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
