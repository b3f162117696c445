"""Stream files as one .tar.gz, without building it first."""

import tarfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime

from flask import Response

from onnxgate.api.common.downloads import set_file_name

GZIP = "application/gzip"
#: A file in an archive: its path, its size and its bytes.
Member = tuple[str, int, Iterable[bytes]]


def send_tar_gz(file_name: str, members: Iterable[Member], modified_at: datetime) -> Response:
    response = Response(_gzip(_tar(members, int(modified_at.timestamp()))), mimetype=GZIP)
    set_file_name(response, file_name)
    return response


def _tar(members: Iterable[Member], mtime: int) -> Iterator[bytes]:
    for path, size, blocks in members:
        entry = tarfile.TarInfo(path)
        entry.size, entry.mtime = size, mtime
        yield entry.tobuf(tarfile.PAX_FORMAT)
        yield from blocks
        yield bytes(-size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _gzip(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Framed as gzip, and not compressed: weights hardly shrink, and compressing is slow."""
    framer = zlib.compressobj(zlib.Z_NO_COMPRESSION, wbits=16 + zlib.MAX_WBITS)
    yield from filter(None, map(framer.compress, blocks))
    yield framer.flush()
