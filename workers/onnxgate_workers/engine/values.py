"""The values of model inputs and outputs: tensors, sequences, maps and empty optionals."""

import hashlib
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import NDArray
from onnx import MapProto, OptionalProto, SequenceProto, TensorProto, numpy_helper

Array: TypeAlias = NDArray[Any]
Value: TypeAlias = "Array | list[Value] | dict[int | str, Value] | None"
Values: TypeAlias = dict[str, Value]
Kind = Literal["tensor", "sequence", "map", "optional"]
MessageT = TypeVar("MessageT", bound=Message)


@cache
def is_inexact(dtype: np.dtype[Any]) -> bool:
    """Floats and complex numbers, bfloat16 and float8 included."""
    return "float" in dtype.name or dtype.kind == "c"


def dtype_text(array: Array) -> str:
    return "string" if array.dtype.kind in "OUS" else _dtype_name(array.dtype)


@cache
def _dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy works it out anew each time, which shows with many small cases."""
    return dtype.name


def normalized(value: Any) -> Value:
    """One form for a value from onnxruntime, onnx or numpy: text is `str`, and scalars arrays."""
    if value is None:
        return None
    if isinstance(value, list):
        return [normalized(item) for item in value]
    if isinstance(value, dict):
        return {_plain(key): normalized(item) for key, item in value.items()}
    # onnxruntime gives a map's float32 values as Python floats.
    array = np.asarray(value, np.float32 if type(value) is float else None)
    if array.dtype == object and set(map(type, array.flat)) <= {str}:
        return array
    if array.dtype.kind in "OUS":
        return np.array([_plain(item) for item in array.flat], object).reshape(array.shape)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def leaves(value: Value, path: str = "") -> Iterator[tuple[str, Array]]:
    """Each tensor in a value, with its place, such as `[0]['cat']`."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key in sorted(value):
            yield from leaves(value[key], f"{path}[{key!r}]")
    elif value is not None:
        yield path, value


def non_finite_kinds(value: Value) -> list[str]:
    """Which of `NaN` and `inf` a value holds."""
    floats = [array for _, array in leaves(value) if is_inexact(array.dtype)]
    tests = {"NaN": np.isnan, "inf": np.isinf}
    return [name for name, test in tests.items() if any(test(array).any() for array in floats)]


def value_digest(value: Value) -> bytes:
    """Equal for values that are equal bit for bit."""
    digest = hashlib.sha256(kind_of(value).encode())
    if isinstance(value, list):
        digest.update(str(len(value)).encode())
    for path, array in leaves(value):
        digest.update(repr((path, dtype_text(array), array.shape)).encode())
        digest.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return digest.digest()


def zeros_like(value: Value) -> Value:
    """The same structure and shapes, filled with zeros or empty text."""
    if isinstance(value, list):
        return [zeros_like(item) for item in value]
    if isinstance(value, dict):
        return {key: zeros_like(item) for key, item in value.items()}
    if value is None:
        return None
    return np.full_like(value, "") if value.dtype == object else np.zeros_like(value)


def kind_of(value: Value) -> Kind:
    if isinstance(value, list):
        return "sequence"
    if isinstance(value, dict):
        return "map"
    return "optional" if value is None else "tensor"


def serialize(name: str, value: Value) -> bytes:
    """The value as a `.pb` file of ONNX's test data."""
    message = OptionalProto() if value is None else _message(value)
    message.name = name
    return message.SerializeToString()


def deserialize(data: bytes, kind: Kind) -> tuple[str, Value]:
    """A `.pb` file's name and value."""
    if kind == "tensor":
        tensor = TensorProto.FromString(data)
        return tensor.name, _array(tensor)
    if kind == "sequence":
        sequence = _parsed(SequenceProto(), data)
        return sequence.name, _items(sequence)
    if kind == "map":
        mapping = _parsed(MapProto(), data)
        return mapping.name, _entries(mapping)
    optional = _parsed(OptionalProto(), data)
    if optional.HasField("tensor_value"):
        return optional.name, _array(optional.tensor_value)
    if optional.HasField("sequence_value"):
        return optional.name, _items(optional.sequence_value)
    return optional.name, _entries(optional.map_value) if optional.HasField("map_value") else None


def _message(value: Value) -> TensorProto | SequenceProto | MapProto:
    if isinstance(value, list):
        return _sequence(value)
    if not isinstance(value, dict):
        return numpy_helper.from_array(np.asarray(value))
    keys = sorted(value)
    numbers = [key for key in keys if isinstance(key, int)]
    return MapProto(
        key_type=TensorProto.INT64 if numbers else TensorProto.STRING,
        keys=numbers,
        string_keys=[key.encode() for key in keys if isinstance(key, str)],
        values=_sequence([value[key] for key in keys]),
    )


def _sequence(items: list[Value]) -> SequenceProto:
    kind = kind_of(items[0]) if items else "tensor"
    sequence = SequenceProto(elem_type=SequenceProto.DataType.Value(kind.upper()))
    getattr(sequence, f"{kind}_values").extend(map(_message, items))
    return sequence


def _parsed(message: MessageT, data: bytes) -> MessageT:
    # Protobuf would read a file of another kind as an empty container.
    message.ParseFromString(data)
    if not data or len(UnknownFieldSet(message)):
        raise ValueError("it is empty or holds another kind of value")
    return message


def _array(tensor: TensorProto) -> Value:
    # The onnx library would follow such a tensor to any file that it names.
    if tensor.data_location == TensorProto.EXTERNAL:
        raise ValueError("its values are in another file")
    if tensor.data_type == TensorProto.UNDEFINED or any(size < 0 for size in tensor.dims):
        raise ValueError("it has no dtype or shape")
    if tensor.data_type == TensorProto.STRING:  # the library would pad each to the longest
        texts = np.array(list(map(bytes.decode, tensor.string_data)), object)
        return texts.reshape(tuple(tensor.dims))
    return normalized(numpy_helper.to_array(tensor))


def _items(sequence: SequenceProto) -> list[Value]:
    return [
        *map(_array, sequence.tensor_values),
        *map(_items, sequence.sequence_values),
        *map(_entries, sequence.map_values),
    ]


def _entries(mapping: MapProto) -> Value:
    keys = [_plain(key) for key in (*mapping.keys, *mapping.string_keys)]
    return dict(zip(keys, _items(mapping.values), strict=True))


def _plain(item: Any) -> Any:
    item = item.item() if isinstance(item, np.generic) else item
    return item.decode() if isinstance(item, bytes) else item
