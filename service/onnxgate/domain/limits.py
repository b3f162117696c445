"""Bounds on what an uploaded file may ask of a worker."""

from onnxgate.domain.base import Record

MIB = 2**20
GIB = 2**30


class Limits(Record):
    max_unpacked_bytes: int = 40 * GIB
    max_archive_entries: int = 100_000
    max_json_bytes: int = 64 * MIB
    max_graph_depth: int = 24
