"""Open zip and tar archives within limits. No entry's name ever becomes a path on disk."""

import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO

from onnxgate.domain.errors import Invalid, TooLarge, byte_size
from onnxgate.domain.files import inner_path
from onnxgate.domain.limits import Limits
from onnxgate_workers.engine.content import BLOCK, Content

_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED_MAGIC = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_DAMAGED_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
)


def is_archive(content: Content) -> bool:
    return content[:8].startswith(_ZIP_MAGIC + _COMPRESSED_MAGIC) or _is_plain_tar(content)


class Unpacker:
    """Counts all that it unpacks, nested archives included, against one set of limits."""

    def __init__(self, limits: Limits, scratch: Path) -> None:
        self._limits = limits
        self._scratch = scratch
        self._entries = 0
        self._bytes = 0

    def unpack(self, archive: Content) -> dict[str, Content]:
        """The archive's files, by their names as written."""
        read = self._zip_entries if archive[:4] in _ZIP_MAGIC else self._tar_entries
        entries: dict[str, Content] = {}
        try:
            for name, content in read(archive):
                if entries.setdefault(name, content) is not content:
                    raise Invalid("bad_archive", f"The archive holds `{name}` twice.")
        except (*_DAMAGED_ARCHIVE_ERRORS, ValueError, NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise  # a fault of our disk, not of the archive
            raise Invalid(
                "bad_archive",
                f"The file starts like a zip or tar archive, but is damaged, cut off or only "
                f"compressed ({' '.join(str(error).split())}). Send a whole zip, tar or tar.gz.",
            ) from None
        return entries

    def _zip_entries(self, archive: Content) -> Iterator[tuple[str, Content]]:
        with zipfile.ZipFile(archive.open()) as zipped:
            for entry in zipped.infolist():
                self._count(entry.file_size)
            for entry in zipped.infolist():
                if stat.S_ISLNK(entry.external_attr >> 16):
                    raise _link_error(entry.filename)
                if entry.is_dir():
                    continue
                try:
                    source = zipped.open(entry)
                except RuntimeError as error:  # a password, or an unknown compression
                    raise Invalid("bad_archive", f"Cannot unpack the zip: {error}.") from None
                yield entry.filename, self._extracted(source)

    def _tar_entries(self, archive: Content) -> Iterator[tuple[str, Content]]:
        in_place = _is_plain_tar(archive)
        with tarfile.open(fileobj=archive.open()) as tar:
            for entry in tar:
                self._count(entry.size)
                if entry.isdir():
                    continue
                if not entry.isfile() or (source := tar.extractfile(entry)) is None:
                    raise _link_error(entry.name)
                if in_place and not entry.issparse():
                    yield entry.name, archive.part(entry.offset_data, entry.size)
                else:
                    yield entry.name, self._extracted(source)

    def _extracted(self, source: IO[bytes]) -> Content:
        with source:
            return Content.written(iter(partial(source.read, BLOCK), b""), self._scratch)

    def _count(self, size: int) -> None:
        self._entries += 1
        self._bytes += size
        if self._entries > self._limits.max_archive_entries:
            raise TooLarge(
                "too_many_entries",
                f"The archive has more than {self._limits.max_archive_entries} entries, the "
                "limit set by ONNXGATE_MAX_ARCHIVE_ENTRIES.",
            )
        if self._bytes > self._limits.max_unpacked_bytes:
            raise TooLarge(
                "unpacked_too_large",
                f"The archive unpacks to more than {byte_size(self._limits.max_unpacked_bytes)}, "
                "the limit set by ONNXGATE_MAX_UNPACKED_BYTES.",
            )


def by_path(entries: Mapping[str, Content]) -> dict[str, Content]:
    """Entries by their plain paths, without the metadata files of macOS and Windows."""
    files: dict[str, Content] = {}
    for name, content in entries.items():
        if (path := inner_path(name)) is None:
            raise Invalid("unsafe_path", f"The path `{name}` leaves the archive.")
        if not _is_os_metadata(path) and files.setdefault(path, content) is not content:
            raise Invalid("bad_archive", f"The archive holds `{path}` twice.")
    for path, following in pairwise(sorted(files, key=lambda path: path.split("/"))):
        if following.startswith(f"{path}/"):
            raise Invalid(
                "bad_archive",
                f"The archive holds `{path}` as a file, and as the folder of `{following}`.",
            )
    return files


def _is_os_metadata(path: str) -> bool:
    parts = path.split("/")
    names = (".DS_Store", "Thumbs.db", "desktop.ini")
    return "__MACOSX" in parts or parts[-1].startswith("._") or parts[-1] in names


def _is_plain_tar(content: Content) -> bool:
    return content[257:263] in (b"ustar\0", b"ustar ")


def _link_error(name: str) -> Invalid:
    return Invalid(
        "unsafe_path",
        f"`{name}` in the archive is a link or a device. Pack the file itself (tar -h does).",
    )
