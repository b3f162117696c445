"""Give a user's values the type that a model declares, where no meaning is lost."""

import re
from typing import Any

import numpy as np

from onnxgate_workers.engine.model.interface import numpy_dtype
from onnxgate_workers.engine.values import Array, Value, dtype_text, is_inexact, normalized

_CONTAINER = re.compile(r"(sequence|optional|map)<(.*)>")


class Unconvertible(ValueError):
    """The message completes a sentence whose subject is the value."""


def converted(value: Any, dtype: str) -> Value:
    """`value`, an array or what JSON holds, as the type named `dtype`."""
    container = _CONTAINER.fullmatch(dtype)
    if container is None:
        return _tensor(as_array(value), dtype)
    kind, inner = container.groups()
    if kind == "optional":
        return None if value is None else converted(value, inner)
    if kind == "sequence" and (isinstance(value, list) or np.ndim(value) > 0):
        return [converted(item, inner) for item in value]
    if kind == "map" and isinstance(value, dict):
        key_type, _, item_type = inner.partition(",")
        return {_key(key, key_type): converted(item, item_type) for key, item in value.items()}
    raise Unconvertible(f"is no {kind}, and the model declares {dtype}")


def as_array(value: Any) -> Array:
    if not isinstance(value, np.ndarray):
        items = np.array(value, object)
        kinds = {type(item) for item in items.flat}
        if list in kinds:
            raise Unconvertible("has rows of different lengths")
        if kinds - {str} and kinds - {bool, int, float}:
            raise Unconvertible("must hold only numbers or only text")
        value = np.array(value, object if str in kinds else None)
        if value.dtype == object and str not in kinds:
            raise Unconvertible("holds an integer that is too large")
    if value.dtype.kind in "mM" or value.dtype.names:
        raise Unconvertible(f"has the dtype {value.dtype}, which ONNX lacks")
    array = normalized(value)
    assert isinstance(array, np.ndarray)
    return array


def _tensor(array: Array, dtype: str) -> Array:
    wanted = numpy_dtype(dtype)
    if wanted is None or dtype_text(array) == dtype:
        return array
    if not array.size:
        return np.empty(array.shape, wanted)
    raw_bytes = array.dtype.kind == "V" and array.dtype.type is np.void
    if raw_bytes and array.dtype.itemsize == wanted.itemsize:
        return array.view(wanted)  # how numpy saves bfloat16 and float8
    loses_phase = array.dtype.kind == "c" and wanted.kind != "c"
    if "string" in (dtype, dtype_text(array)) or loses_phase or raw_bytes:
        raise Unconvertible(f"is {dtype_text(array)}, and the model declares {dtype}")
    with np.errstate(all="ignore"):
        result = array.astype(wanted)
        if is_inexact(wanted) and is_inexact(array.dtype):
            lost = np.isfinite(array) & ~np.isfinite(result)
        else:
            lost = (result.astype(array.dtype) != array) | ((result < 0) != (array < 0))
    if lost.any():
        raise Unconvertible(f"holds {array[lost].flat[0]}, which {dtype} cannot hold")
    return result


def _key(key: int | str, dtype: str) -> int | str:
    try:
        return str(key) if dtype == "string" else int(key)
    except ValueError:
        raise Unconvertible(f"has the key `{key}`, and the model declares {dtype} keys") from None
