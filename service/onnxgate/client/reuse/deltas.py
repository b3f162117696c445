"""Carry out a plan: send or fetch only the bytes between its copies."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from onnxgate.client.connection import Connection, raise_for_problem
from onnxgate.client.reuse.files import LocalFile, RemoteFile
from onnxgate.client.sources import UploadSource, read_blocks
from onnxgate.domain.chunks import MAX_ITEMS, Range
from onnxgate.domain.deltas import Copy, Delta, assemble, new_ranges, spans


def delta_part(
    source: UploadSource, remaining: Iterable[Copy[RemoteFile | None]], max_new_bytes: int
) -> tuple[bytes, list[Range]]:
    """The first line of a part with as many spans as fit, and the ranges to send after it."""
    pieces = list(_within(islice(remaining, MAX_ITEMS), max_new_bytes))
    start, size = pieces[0].start, sum(span.length for span in pieces)
    digest = hashlib.sha256()
    for block in source.blocks(start, size):
        digest.update(block)
    files = dict.fromkeys(span.source for span in pieces if span.source)
    indexes = {file: index for index, file in enumerate(files)}
    delta = Delta(
        size=size,
        sha256=digest.hexdigest(),
        sources=[(file.version, file.path) for file in files],
        copies=[
            (span.start - start, span.length, indexes[span.source], span.offset)
            for span in pieces
            if span.source
        ],
    )
    return f"{delta.model_dump_json()}\n".encode(), new_ranges(pieces)


def delta_blocks(
    connection: Connection, file: RemoteFile, copies: Sequence[Copy[LocalFile]], start: int
) -> Iterator[memoryview]:
    """A stored file's bytes from `start` on."""
    pieces = list(spans(copies, start, file.size))
    copied = (
        block
        for span in pieces
        if span.source
        for block in read_blocks(span.source.location, span.offset, span.length)
    )
    return assemble(pieces, _fetched(connection, file, new_ranges(pieces)), copied)


def _fetched(connection: Connection, file: RemoteFile, ranges: list[Range]) -> Iterator[bytes]:
    for first in range(0, len(ranges), MAX_ITEMS):
        request = {"ranges": ranges[first : first + MAX_ITEMS]}
        with connection.http.stream("POST", file.route("ranges"), json=request) as response:
            raise_for_problem(response)
            yield from response.iter_bytes()


def _within(
    pieces: Iterable[Copy[RemoteFile | None]], room: int
) -> Iterator[Copy[RemoteFile | None]]:
    for span in pieces:
        if span.source is None:
            if span.length >= room:
                yield span._replace(length=room)
                return
            room -= span.length
        yield span
