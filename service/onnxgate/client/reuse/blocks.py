"""Find equal blocks where no chunk is equal: unchanged rows of a table, or most of a graph.

Checksums cost the server a read and the network 0.8% of the bytes. So a few short samples come
first. They show whether a stretch is worth comparing, and how far it has shifted in the local file.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice, pairwise, product
from typing import NamedTuple

from onnxgate.client.connection import Connection
from onnxgate.client.reuse.files import LocalFile, RemoteFile
from onnxgate.domain.chunks import Range
from onnxgate.domain.deltas import (
    BLOCK_BYTES,
    CHECKSUM_BYTES,
    MAX_COMPARED_BYTES,
    Copy,
    checksums,
)
from onnxgate.domain.errors import Problem

_SAMPLE_BYTES = 32
_SAMPLES_PER_END = 4
#: Samples lie this far apart, so that they are in different rows of a table.
_SAMPLE_STEP = 4096
#: How far from its expected place a sample is searched for.
_SEARCH_BYTES = 2**17
#: The gaps are cut into about this many windows, because each costs a request on S3.
_WINDOWS = 64
_MIN_WINDOW_BYTES = 2**17
_MIN_GAP_BYTES = 4096


class _Window(NamedTuple):
    """A range of the remote file."""

    start: int
    length: int
    shifts: Sequence[int] = ()
    """How much later than in the remote file its bytes may be in the local one."""

    def sample_starts(self) -> list[int]:
        """Near both ends, since one may have changed or shifted and the other not."""
        step = min(_SAMPLE_STEP, self.length // (2 * _SAMPLES_PER_END + 1))
        inwards = [step * (number + 1) for number in range(_SAMPLES_PER_END)]
        return [self.start + at for at in (*inwards, *(self.length - at for at in inwards[::-1]))]


def equal_blocks(
    connection: Connection,
    local: LocalFile,
    remote: RemoteFile,
    gaps: Sequence[Range],
    known_shifts: Mapping[int, int],
) -> Iterator[Copy[LocalFile]]:
    """The parts of the remote file's gaps that the local file has.

    `known_shifts` has the shift of each equal chunk, by its start in the remote file.
    """
    shifts = {0: 0, remote.size: local.size - remote.size, **known_shifts}
    similar = _similar(connection, local, remote, list(_windows(gaps)), shifts)
    for batch in _batches(similar):
        counts = [-(-window.length // BLOCK_BYTES) for window in batch]
        ranges = [(window.start, window.length) for window in batch]
        answer = _fetch(connection, remote.route("checksums"), ranges, sum(counts) * CHECKSUM_BYTES)
        theirs = iter(struct.unpack(f">{sum(counts)}I", answer))
        for window, count in zip(batch, counts, strict=True):
            yield from _compare(local, window, list(islice(theirs, count)))


def _windows(gaps: Sequence[Range]) -> Iterator[_Window]:
    share = sum(length for _, length in gaps) // _WINDOWS
    for start, length in gaps:
        if length >= max(_MIN_GAP_BYTES, share // 2):
            count = -(-length // max(_MIN_WINDOW_BYTES, share))
            edges = (start + length * number // count for number in range(count + 1))
            yield from (_Window(first, end - first) for first, end in pairwise(edges))


def _similar(
    connection: Connection,
    local: LocalFile,
    remote: RemoteFile,
    windows: list[_Window],
    known_shifts: Mapping[int, int],
) -> Iterator[_Window]:
    """The windows of which the local file has a sample, with the shift at each end."""
    ranges = [(at, _SAMPLE_BYTES) for window in windows for at in window.sample_starts()]
    if not ranges:
        return
    answer = _fetch(connection, remote.route("ranges"), ranges, len(ranges) * _SAMPLE_BYTES)
    samples = (answer[at : at + _SAMPLE_BYTES] for at in range(0, len(answer), _SAMPLE_BYTES))
    anchors = sorted(known_shifts)
    found: list[int] = []
    for window in windows:
        after = bisect_right(anchors, window.start)
        guesses = [*found, known_shifts[anchors[after - 1]], known_shifts[anchors[after]]]
        taken = [(at, next(samples)) for at in window.sample_starts()]
        ends = taken[:_SAMPLES_PER_END], taken[: -_SAMPLES_PER_END - 1 : -1]
        shifts = [_shift_of(local, end, guesses) for end in ends]
        if found := list(dict.fromkeys(shift for shift in shifts if shift is not None)):
            yield window._replace(shifts=found)


def _shift_of(local: LocalFile, samples: list[tuple[int, bytes]], guesses: list[int]) -> int | None:
    distinct: list[int] = list(dict.fromkeys(guesses))
    for guess, (start, sample) in product(distinct, samples):
        if local.read(start + guess, len(sample)) == sample:
            return guess
    for guess, (start, sample) in product(distinct, samples[:2]):  # searching takes far longer
        first = max(0, start + guess - _SEARCH_BYTES)
        nearby = local.read(first, 2 * _SEARCH_BYTES)
        if (at := nearby.find(sample)) >= 0 and nearby.find(sample, at + 1) < 0:
            return first + at - start
    return None


def _batches(windows: Iterator[_Window]) -> Iterator[list[_Window]]:
    """As much as one request may ask for. A larger window is cut."""
    batch, room = list[_Window](), MAX_COMPARED_BYTES
    for start, length, shifts in windows:
        for first in range(start, start + length, MAX_COMPARED_BYTES):
            part = _Window(first, min(MAX_COMPARED_BYTES, start + length - first), shifts)
            if part.length > room:
                yield batch
                batch, room = [], MAX_COMPARED_BYTES
            batch.append(part)
            room -= part.length
    if batch:
        yield batch


def _compare(local: LocalFile, window: _Window, theirs: list[int]) -> Iterator[Copy[LocalFile]]:
    end = window.start + window.length
    for shift in window.shifts:
        # Blocks that would lie before the local file's start are left out.
        skipped = max(0, -((window.start + shift) // BLOCK_BYTES))
        start = window.start + skipped * BLOCK_BYTES
        ours = checksums(local.read(start + shift, end - start))
        for is_equal, run in groupby(map(int.__eq__, ours, theirs[skipped:])):
            length = min(len(list(run)) * BLOCK_BYTES, end - start)
            if is_equal:
                yield Copy(start, length, local, start + shift)
            start += length


def _fetch(connection: Connection, route: str, ranges: list[Range], size: int) -> bytes:
    answer = connection.send("POST", route, idempotent=True, json={"ranges": ranges}).content
    if len(answer) != size:
        raise Problem("not_a_registry", f"{connection.url} does not answer like onnxgate.")
    return answer
