"""Protobuf framing: find an ONNX file's tensors without parsing their payloads."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Protocol

LENGTH_DELIMITED = 2
_VARINT = 0
_FIXED_WIDTHS = {1: 8, 5: 4}
_MAX_HEADER_BYTES = 20
_MAX_DEPTH = 128

TENSOR = "tensor"
#: For each ONNX message that can hold a tensor: field number → the message in that field.
ROUTES_TO_TENSORS: dict[str, dict[int, str]] = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "graph": {1: "node", 5: TENSOR, 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: TENSOR, 6: "graph", 10: TENSOR, 11: "graph", 22: "sparse", 23: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "training": {1: "graph", 2: "graph"},
    "sparse": {1: TENSOR, 2: TENSOR},
}
EXTERNAL_DATA = 13
RAW_DATA = 9
#: The fields of a tensor that can hold its values as one run of bytes.
PAYLOAD_FIELDS = {
    4: "float_data",
    5: "int32_data",
    7: "int64_data",
    RAW_DATA: "raw_data",
    10: "double_data",
    11: "uint64_data",
}
#: An attribute's `floats`, `ints` and `strings`.
_ATTRIBUTE_LISTS = (7, 8, 9)
_SIZE = re.compile("[0-9]{1,19}")


class Buffer(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: slice, /) -> bytes: ...


class WireError(ValueError):
    """The bytes are not a protobuf message."""


class CutOff(WireError):
    """A field runs past the end of its message."""


class TooDeep(WireError):
    """Messages nest further than any parser follows."""


class WireField(NamedTuple):
    number: int
    wire_type: int
    start: int
    body: int
    end: int


def fields(buffer: Buffer, start: int, end: int) -> Iterator[WireField]:
    """Yield the fields of the message in `buffer[start:end]`."""
    while start < end:
        head = buffer[start : min(start + _MAX_HEADER_BYTES, end)]
        tag, used = _read_varint(head, 0)
        number, wire_type = tag >> 3, tag & 7
        if wire_type == LENGTH_DELIMITED:
            length, used = _read_varint(head, used)
        elif wire_type == _VARINT:
            length = _read_varint(head, used)[1] - used
        elif wire_type in _FIXED_WIDTHS:
            length = _FIXED_WIDTHS[wire_type]
        else:
            raise WireError(f"byte {start} starts no protobuf field")
        if number == 0:
            raise WireError(f"byte {start} starts no protobuf field")
        field = WireField(number, wire_type, start, start + used, start + used + length)
        if field.end > end:
            raise CutOff(f"a field at byte {start} needs {field.end - end} more bytes")
        yield field
        start = field.end


def fields_to_search(kind: str, buffer: Buffer, start: int, end: int) -> Iterator[WireField]:
    """The fields of a `kind` message, as far as one of them can lead to a tensor."""
    for field in fields(buffer, start, end):
        if kind == "attribute" and field.number in _ATTRIBUTE_LISTS:
            return  # it holds no tensor, and a forest's lists have millions of fields
        yield field


def nested_kind(kind: str, field: WireField, depth: int) -> str | None:
    """The kind of message in this field of a `kind` message, if it can lead to a tensor."""
    if depth > _MAX_DEPTH:
        raise TooDeep
    if field.wire_type != LENGTH_DELIMITED:
        return None
    return ROUTES_TO_TENSORS[kind].get(field.number)


def header(number: int, length: int) -> bytes:
    """The bytes that go before a length-delimited field's body."""
    return varint(number << 3 | LENGTH_DELIMITED) + varint(length)


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def external_locations(model: Buffer) -> set[str]:
    """The external data files that a serialized model names."""
    entries = (_external_entries(model, tensor) for tensor in _tensors(model))
    return {each["location"] for each in entries if "location" in each}


def tensor_ranges(model: Buffer) -> Iterator[tuple[str | None, int, int]]:
    """The (external file or None, start, length) of the values of each tensor.

    External data that does not state its length is left out.
    """
    for tensor in _tensors(model):
        entries = _external_entries(model, tensor)
        numbers = entries.get("offset") or "0", entries.get("length", "")
        if "location" in entries and all(map(_SIZE.fullmatch, numbers)):
            yield entries["location"], int(numbers[0]), int(numbers[1])
        yield from ((None, f.body, f.end - f.body) for f in tensor if f.number in PAYLOAD_FIELDS)


def _tensors(model: Buffer) -> Iterator[list[WireField]]:
    """Each tensor's length-delimited fields."""
    pending = [("model", 0, len(model), 0)]
    while pending:
        kind, start, end, depth = pending.pop()
        if kind == TENSOR:
            yield [f for f in fields(model, start, end) if f.wire_type == LENGTH_DELIMITED]
            continue
        for field in fields_to_search(kind, model, start, end):
            if nested := nested_kind(kind, field, depth):
                pending.append((nested, field.body, field.end, depth + 1))


def _external_entries(model: Buffer, tensor: list[WireField]) -> dict[str, str]:
    entries = {}
    for field in (field for field in tensor if field.number == EXTERNAL_DATA):
        parts = fields(model, field.body, field.end)
        entry = {p.number: model[p.body : p.end].decode(errors="replace") for p in parts}
        entries[entry.get(1, "")] = entry.get(2, "")
    return entries


def _read_varint(head: bytes, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(head[position : position + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    if len(head) < position + 10:
        raise CutOff("it ends inside a number")
    raise WireError("a number is longer than ten bytes")
