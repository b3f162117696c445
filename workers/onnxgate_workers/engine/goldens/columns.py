"""How a block holds the values of many rows of a table.

A row's tensor has the shape `[1, ...]`, and a block joins them along that first axis. A ZipMap's
output becomes one map from each class to its column of scores. Values that cannot be joined stay
a list with one item per row; only the results of a run have those, never stored goldens.
"""

from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from onnxgate_workers.engine.values import Array, Value, is_inexact, leaves, normalized


def row_of(column: Value, index: int) -> Value:
    """One row's value, as the model takes or gives it."""
    if isinstance(column, dict):
        return [{key: np.asarray(scores)[index, ...] for key, scores in column.items()}]
    assert column is not None
    return column[index] if isinstance(column, list) else column[index : index + 1]


def rows_of(column: Value, indices: Array) -> Value:
    if isinstance(column, dict):
        return {key: rows_of(scores, indices) for key, scores in column.items()}
    assert column is not None
    return [column[index] for index in indices] if isinstance(column, list) else column[indices]


def column_of(rows: Sequence[Any]) -> Value:
    """The inverse of `row_of`, for onnxruntime's results."""
    column = joined(rows, [1] * len(rows))
    return normalized(list(rows)) if column is None else column


def joined(batches: Sequence[Any], sizes: Sequence[int]) -> Value:
    """onnxruntime's results for batches of these sizes as one column, or None if they are none."""
    if all(isinstance(batch, np.ndarray) for batch in batches):
        rest = batches[0].shape[1:]
        fits = [batch.shape for batch in batches] == [(size, *rest) for size in sizes]
        return normalized(np.concatenate(batches)) if fits else None
    if [len(batch) if isinstance(batch, list) else None for batch in batches] != list(sizes):
        return None
    maps = list(chain.from_iterable(batches))
    if set(map(type, maps)) != {dict} or not maps[0] or set(map(len, maps)) != {len(maps[0])}:
        return None
    try:
        return {key: np.fromiter(map(itemgetter(key), maps), np.float32) for key in maps[0]}
    except (KeyError, TypeError, ValueError):
        return None


def tensors_in(column: Value) -> list[Array]:
    return [tensor for _, tensor in leaves(column)]


def as_text(values: Array) -> Array:
    """Values as the names of slices: `3` and `3.0` read the same, and NaN is empty."""
    if values.dtype == object:
        return values
    distinct, places = np.unique(values, return_inverse=True)
    texts = distinct.astype(str).astype(object)
    if is_inexact(values.dtype):
        texts = np.array([text.removesuffix(".0") for text in texts], object)
        texts[np.isnan(distinct)] = ""
    elif values.dtype == bool:
        texts = np.where(distinct, "true", "false").astype(object)
    return np.asarray(texts[places], object).reshape(values.shape)
