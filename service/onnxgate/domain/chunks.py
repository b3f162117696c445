"""Chunks: the pieces of tensors that storage shares, and that a transfer can leave out."""

from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field, StringConstraints

from onnxgate.domain.base import Document, Record

#: Tensors are shared in chunks, so that a partly retrained one costs only its changed part.
CHUNK_BYTES = 2**20
MIN_CHUNK_BYTES = 4096
#: The most chunks, ranges or copies in one request.
MAX_ITEMS = 2000

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Offset = Annotated[int, Field(ge=0, lt=2**63)]
Length = Annotated[int, Field(ge=1, lt=2**63)]
#: A start and a length, in bytes.
Range = tuple[int, int]


def chunk_ranges(tensors: Iterable[Range]) -> Iterator[Range]:
    """The chunks of a file, from the sorted ranges of its tensors."""
    covered = 0
    for offset, length in tensors:
        if offset >= covered and length >= MIN_CHUNK_BYTES:  # external tensors may overlap
            covered = offset + length
            for start in range(offset, covered, CHUNK_BYTES):
                yield start, min(CHUNK_BYTES, covered - start)


class ChunkSearch(Document):
    chunks: Annotated[list[tuple[Sha256, Length]], Field(max_length=MAX_ITEMS)] = []
    """The digest and the length of each chunk, or of a whole file."""


class FileWithChunks(Record):
    version: int
    path: str
    size: int
    chunks: list[tuple[int, int]]
    """For each chunk that the file has, its index in the request and its start in the file."""


class FoundChunks(Record):
    files: list[FileWithChunks]
