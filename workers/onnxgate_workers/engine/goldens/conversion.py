"""Give a user's values the type that a model declares, where no meaning is lost."""

import re
from typing import Any

import numpy as np

from onnxgate.domain.signature import Port
from onnxgate_workers.engine.graph.interface import numpy_dtype
from onnxgate_workers.engine.values import Array, Value, dtype_text, is_inexact, normalized

CONTAINER = re.compile(r"(sequence|optional|map)<(.*)>")
_MAX_EXACT_FLOAT = 2**53


class Unconvertible(ValueError):
    """The message completes a sentence whose subject is the value."""


def is_class_scores(port: Port) -> bool:
    """Whether it has the type of a ZipMap's output."""
    return port.dtype.startswith("sequence<map<")


def converted(value: Any, dtype: str) -> Value:
    """`value`, an array or what JSON holds, as the type named `dtype`."""
    container = CONTAINER.fullmatch(dtype)
    if container is None:
        return tensor_of(value, dtype)
    kind, inner = container.groups()
    if kind == "optional":
        return None if value is None else converted(value, inner)
    if kind == "sequence" and (isinstance(value, list) or np.ndim(value) > 0):
        return [converted(item, inner) for item in value]
    if kind == "map" and isinstance(value, dict):
        key_type, _, item_type = inner.partition(",")
        return {_key(key, key_type): converted(item, item_type) for key, item in value.items()}
    raise Unconvertible(f"is not a {kind}, and the model declares {dtype}")


def tensor_of(value: Any, dtype: str | None = None) -> Array:
    """A tensor of `dtype`, or of the type that the values have."""
    wanted = numpy_dtype(dtype) if dtype else None
    typed = isinstance(value, np.ndarray | np.generic)
    array = _checked(np.asarray(value) if typed else _from_lists(value, wanted))
    if wanted is not None:
        return array if dtype_text(array) == dtype else _cast(array, wanted)
    if numpy_dtype(dtype_text(array)) is None:
        raise Unconvertible(f"has the dtype {array.dtype}, which ONNX lacks")
    return array


def _from_lists(value: Any, wanted: np.dtype[Any] | None) -> Array:
    """Written numbers have no dtype: `3` and `3.0` are the same, and large integers are exact."""
    try:
        items = np.array(value, object)
        flat = items.ravel().tolist()
    except (ValueError, RuntimeError):
        raise Unconvertible("has rows of different lengths") from None
    kinds = set(map(type, flat))
    if kinds & {list, np.ndarray}:
        raise Unconvertible("has rows of different lengths")
    if type(None) in kinds:
        raise Unconvertible("holds null. Write NaN for a missing number")
    if kinds == {str}:
        return items
    if invalid := [item for item in flat if type(item) not in (bool, int, float)][:1]:
        raise Unconvertible(
            f"holds {repr(invalid[0])[:80]} where only numbers or only text are allowed"
        )
    if kinds == {bool}:
        return items.astype(bool)
    try:
        if float in kinds if wanted is None else is_inexact(wanted):
            return items.astype(np.float64)
        return _integers(flat).reshape(items.shape)
    except OverflowError:
        raise Unconvertible("holds an integer that is too large") from None


def _integers(numbers: list[int | float]) -> Array:
    for number in numbers:
        if isinstance(number, float) and not number.is_integer():
            raise Unconvertible(f"holds {number}, which is not an integer")
        if isinstance(number, float) and abs(number) > _MAX_EXACT_FLOAT:
            raise Unconvertible(f"holds {number}, whose last digits are lost. Write it in full")
    unsigned = max(numbers, default=0) > np.iinfo(np.int64).max
    return np.array([int(number) for number in numbers], np.uint64 if unsigned else np.int64)


def _checked(array: Array) -> Array:
    if array.dtype.kind in "mM" or array.dtype.names:
        raise Unconvertible(f"has the dtype {array.dtype}, which ONNX lacks")
    try:
        array = np.asarray(normalized(array))
        if array.dtype == object:
            "".join(array.flat).encode()
    except UnicodeError:
        raise Unconvertible("holds text that is not valid UTF-8") from None
    return array


def _cast(array: Array, wanted: np.dtype[Any]) -> Array:
    if not array.size:
        return np.empty(array.shape, wanted)
    given, dtype = dtype_text(array), dtype_text(np.empty(0, wanted))
    raw_bytes = array.dtype.type is np.void
    if raw_bytes and array.dtype.itemsize == wanted.itemsize and wanted.type.__module__ != "numpy":
        return array.view(wanted)  # how numpy saves bfloat16 and float8
    if given == "string":
        raise Unconvertible(
            f"is text, such as {array.flat[0][:80]!r}, and the model declares {dtype}. Write "
            "numbers without quotes"
        )
    if dtype == "string" or raw_bytes or (array.dtype.kind == "c" and wanted.kind != "c"):
        raise Unconvertible(f"is {given}, and the model declares {dtype}")
    if array.dtype.type.__module__ != "numpy":
        array = array.astype(np.float64 if is_inexact(array.dtype) else np.int64)
    with np.errstate(all="ignore"):
        result = array.astype(wanted)
        if is_inexact(wanted) and is_inexact(array.dtype):
            lost = np.isfinite(array) != np.isfinite(result)
        else:
            back = np.real(result).astype(array.dtype)
            lost = (back != array) | ((np.real(result) < 0) != (array < 0))
    if lost.any():
        raise Unconvertible(f"holds {array[lost].flat[0]}, which {dtype} cannot hold")
    return result


def _key(key: int | str, dtype: str) -> int | str:
    try:
        return str(key) if dtype == "string" else int(np.int64(key))
    except (ValueError, OverflowError):
        raise Unconvertible(f"has the key `{key}`, and the model declares {dtype} keys") from None
