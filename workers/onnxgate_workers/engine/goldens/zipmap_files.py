"""A ZipMap's columns of scores as ONNX's sequence of maps, with no loop over the rows.

Every row's map has the same bytes but for its scores, and protobuf joins repeated fields by
concatenation. So the file is a header, then a matrix of bytes with one line per row.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import SequenceProto

from onnxgate_workers.engine.values import Array, Value, serialize

_SCORE = np.dtype("<f4")


def serialize_scores(name: str, scores: Mapping[int | str, Value]) -> bytes:
    classes = sorted(scores)
    line, places = _layout(classes)
    matrix = np.stack([np.asarray(scores[key], _SCORE) for key in classes], axis=1)
    lines = np.tile(line, (len(matrix), 1))
    lines[:, places] = matrix.view(np.uint8)
    header = SequenceProto(name=name, elem_type=SequenceProto.MAP)
    return header.SerializeToString() + lines.tobytes()


def deserialize_scores(data: bytes, classes: Sequence[int | str], rows: int) -> tuple[str, Value]:
    """The name and the columns of a file that `serialize_scores` wrote."""
    line, places = _layout(classes)
    start = len(data) - rows * line.size
    lines = np.frombuffer(data, np.uint8, offset=start).reshape(rows, line.size)
    if np.delete(lines != line, places, axis=1).any():
        raise ValueError("its maps have other keys than `case.json` lists")
    columns = np.ascontiguousarray(lines[:, places]).view(_SCORE).T.copy()
    return SequenceProto.FromString(data[:start]).name, dict(zip(classes, columns, strict=True))


def _layout(classes: Sequence[int | str]) -> tuple[Array, Array]:
    """The bytes of one row, and the places of its scores among them."""

    def line(filler: bytes) -> Array:
        score = np.frombuffer(filler * _SCORE.itemsize, _SCORE).reshape(())
        row = SequenceProto.FromString(serialize("", [dict.fromkeys(classes, score)]))
        return np.frombuffer(SequenceProto(map_values=row.map_values).SerializeToString(), np.uint8)

    zeros = line(b"\0")
    return zeros, np.flatnonzero(zeros != line(b"\1"))
