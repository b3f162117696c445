"""Bundles that serving systems can load as they are."""

import tarfile
import zlib
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from apiflask import APIBlueprint
from flask import Response

from onnxgate.api.context import allow, current_actor, current_registry
from onnxgate.api.description import gives_file
from onnxgate.domain.formats.layouts import LayoutOptions, arrange
from onnxgate.registry.publishing import serving

blueprint = APIBlueprint("bundles", __name__)

GZIP = "application/gzip"
#: A file in a bundle: its path, its size and its bytes.
Member = tuple[str, int, Iterable[bytes]]


@blueprint.get("/models/<model>/versions/<ref>/bundles/<layout>.tar.gz")
@blueprint.input(LayoutOptions, location="query", arg_name="options")
@blueprint.doc(responses=gives_file(GZIP, ranges=False))
@allow("reader")
def bundle(model: str, ref: str, layout: str, options: LayoutOptions) -> Response:
    """Download a published version as a model repository for `triton`, `kserve` or `openvino`."""
    registry = current_registry()
    version, files = serving.published_files(registry, current_actor(), model, ref)
    plan = arrange(version, layout, options)
    members: list[Member] = [(path, len(text), [text]) for path, text in plan.settings.items()]
    members += [
        (f"{plan.files_at}/{file.path}", file.size, serving.verified_blocks(registry, file))
        for file in files
    ]
    tar = _tar(plan.name, members, int(version.created_at.timestamp()))
    response = Response(_gzip(tar), mimetype=GZIP)
    name = quote(f"{plan.name}-{version.version}-{layout}.tar.gz", safe="")
    response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{name}"
    return response


def _tar(folder: str, members: Iterable[Member], mtime: int) -> Iterator[bytes]:
    for path, size, blocks in members:
        entry = tarfile.TarInfo(f"{folder}/{path}")
        entry.size, entry.mtime = size, mtime
        yield entry.tobuf(tarfile.PAX_FORMAT)
        yield from blocks
        yield bytes(-size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _gzip(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Framed as gzip, and not compressed: weights hardly shrink, and trying is slow."""
    framer = zlib.compressobj(zlib.Z_NO_COMPRESSION, wbits=16 + zlib.MAX_WBITS)
    yield from filter(None, map(framer.compress, blocks))
    yield framer.flush()
