"""The routes with which a client finds out which bytes it need not send or fetch."""

from itertools import chain

from apiflask import APIBlueprint
from flask import Response

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.downloads import OCTET_STREAM
from onnxgate.api.common.openapi import gives_file
from onnxgate.api.common.paths import VERSION
from onnxgate.domain.chunks import ChunkSearch, FoundChunks
from onnxgate.domain.deltas import Ranges
from onnxgate.registry.catalog import chunks, ranges

blueprint = APIBlueprint("transfers", __name__, tag="Versions")


@blueprint.post("/models/<model>/chunks")
@blueprint.input(ChunkSearch, arg_name="search")
@blueprint.output(FoundChunks)
@blueprint.doc(tags=["Uploads"])
@allow("writer")
def find_chunks_in_model(model: str, search: ChunkSearch) -> FoundChunks:
    """Find chunks of tensors in a model's versions, so that an upload can copy them."""
    return chunks.find_in_model(current_registry(), current_actor(), model, search)


@blueprint.post(f"{VERSION}/chunks")
@blueprint.input(ChunkSearch, arg_name="search")
@blueprint.output(FoundChunks)
@allow("consumer")
def find_chunks_in_version(model: str, ref: str, search: ChunkSearch) -> FoundChunks:
    """Find chunks of tensors in a version's files, so that a download can leave them out."""
    return chunks.find_in_version(current_registry(), current_actor(), model, ref, search)


@blueprint.post(f"{VERSION}/ranges/<path:path>")
@blueprint.input(Ranges, arg_name="body")
@blueprint.doc(responses=gives_file(ranges=False))
@allow("consumer")
def download_ranges(model: str, ref: str, path: str, body: Ranges) -> Response:
    """Download several ranges of a file, one after the other."""
    blocks = ranges.read_ranges(current_registry(), current_actor(), model, ref, path, body)
    first = next(blocks)  # while a fault of storage can still be answered as a problem
    response = Response(chain([first], blocks), mimetype=OCTET_STREAM)
    response.content_length = sum(length for _, length in body.ranges)
    return response


@blueprint.post(f"{VERSION}/checksums/<path:path>")
@blueprint.input(Ranges, arg_name="body")
@blueprint.doc(responses=gives_file(ranges=False))
@allow("consumer")
def download_checksums(model: str, ref: str, path: str, body: Ranges) -> Response:
    """Download the CRC-32 of every 512 bytes of each range, as big-endian numbers of four bytes."""
    found = ranges.block_checksums(current_registry(), current_actor(), model, ref, path, body)
    return Response(found, mimetype=OCTET_STREAM)
