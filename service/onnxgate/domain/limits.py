"""Bounds on what a request may ask of the server, and an uploaded file of a worker."""

from onnxgate.domain.base import Record

MIB = 2**20
GIB = 2**30

#: The default limit of a JSON or YAML request.
MAX_REQUEST_BYTES = 4 * MIB
#: Every job validates its model's policy, and YAML is slow to parse.
MAX_POLICY_BYTES = 128 * 1024


class Limits(Record):
    max_unpacked_bytes: int = 40 * GIB
    max_archive_entries: int = 100_000
    max_json_bytes: int = 64 * MIB
    max_graph_depth: int = 24
