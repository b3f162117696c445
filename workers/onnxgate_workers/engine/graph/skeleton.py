"""Lift large tensor payloads out of a serialized model, and splice them back in.

A lifted tensor looks like one with external data, at a location that starts with `#`. The onnx
library takes such a location for data held elsewhere, so its checker and shape inference accept
the skeleton as it is.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from uuid import uuid4

from onnx import TensorProto

from onnxgate.domain.formats import protobuf
from onnxgate_workers.engine.content import Content

#: Smaller payloads stay in the graph, where shape inference and the steps can read them.
MIN_LIFTED_BYTES = 1024

_MAX_TENSOR_FIELDS = 1024
_LOCATION_PREFIX = f"#{uuid4().hex}:"  # unguessable, so no file can pretend to hold lifted tensors

Piece = bytes | Content


@dataclass(frozen=True)
class Payload:
    field: int
    content: Content
    offset: int = 0
    """Its position in the file that it was lifted from."""
    explicit_location: bool = False
    """Whether the tensor explicitly set the default `data_location`."""


def new_location() -> str:
    return _LOCATION_PREFIX + uuid4().hex


def lift(source: Content) -> tuple[bytes, dict[str, Payload]]:
    """The model without its large payloads, and those payloads by location."""
    payloads: dict[str, Payload] = {}

    def message(kind: str, start: int, end: int, depth: int) -> bytes:
        if kind == protobuf.TENSOR:
            return _lift_tensor(source, start, end, payloads)
        parts, copied_to = [], start
        for field in protobuf.fields_to_search(kind, source, start, end):
            large = field.end - field.body >= MIN_LIFTED_BYTES
            if large and (nested := protobuf.nested_kind(kind, field, depth)):
                before = source[copied_to : field.start]
                body = message(nested, field.body, field.end, depth + 1)
                parts += [before, protobuf.header(field.number, len(body)), body]
                copied_to = field.end
        return b"".join([*parts, source[copied_to:end]])

    return message("model", 0, len(source), 0), payloads


def between(source: Content, payloads: Mapping[str, Payload]) -> Content:
    """The bytes of a serialized model that lie between the payloads that `lift` found in it."""
    starts = [0, *(payload.offset + len(payload.content) for payload in payloads.values())]
    ends = [*(payload.offset for payload in payloads.values()), len(source)]
    gaps = (source.part(start, end - start) for start, end in zip(starts, ends, strict=True))
    return Content(extent for gap in gaps for extent in gap.extents)


def restore(skeleton: bytes, payloads: Mapping[str, Payload]) -> list[Piece]:
    """The pieces of the whole model, in order."""
    prefix = _LOCATION_PREFIX.encode()

    def message(kind: str, start: int, end: int, depth: int) -> Iterator[Piece]:
        if kind == protobuf.TENSOR:
            yield from _restore_tensor(skeleton[start:end], payloads)
            return
        copied_to = start
        for field in protobuf.fields(skeleton, start, end):
            marked = skeleton.find(prefix, field.body, field.end) >= 0
            if marked and (nested := protobuf.nested_kind(kind, field, depth)):
                body = list(message(nested, field.body, field.end, depth + 1))
                yield skeleton[copied_to : field.start]
                yield protobuf.header(field.number, sum(map(len, body)))
                yield from body
                copied_to = field.end
        yield skeleton[copied_to:end]

    return list(message("model", 0, len(skeleton), 0))


def set_location(tensor: TensorProto, location: str) -> None:
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)


def clear_location(tensor: TensorProto, *, explicit_location: bool = False) -> None:
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    if explicit_location:
        tensor.data_location = TensorProto.DEFAULT


def _lift_tensor(source: Content, start: int, end: int, payloads: dict[str, Payload]) -> bytes:
    fields = list(islice(protobuf.fields(source, start, end), _MAX_TENSOR_FIELDS))
    data = [field for field in fields if field.number in protobuf.PAYLOAD_FIELDS]
    plain = len(fields) < _MAX_TENSOR_FIELDS and len(data) == 1
    if not plain or data[0].end - data[0].body < MIN_LIFTED_BYTES:
        return source[start:end]
    field = data[0]
    tensor = TensorProto.FromString(source[start : field.start] + source[field.end : end])
    if tensor.external_data or tensor.data_location != TensorProto.DEFAULT:
        return source[start:end]
    location = new_location()
    content = source.part(field.body, field.end - field.body)
    payloads[location] = Payload(
        field.number, content, field.body, tensor.HasField("data_location")
    )
    set_location(tensor, location)
    return tensor.SerializeToString()


def _restore_tensor(serialized: bytes, payloads: Mapping[str, Payload]) -> Iterator[Piece]:
    tensor = TensorProto.FromString(serialized)
    payload = payloads[tensor.external_data[0].value]
    clear_location(tensor, explicit_location=payload.explicit_location)
    rest = tensor.SerializeToString()
    # In field order, as the protobuf library would write it.
    later = (field for field in protobuf.fields(rest, 0, len(rest)) if field.number > payload.field)
    place = next((field.start for field in later), len(rest))
    yield rest[:place] + protobuf.header(payload.field, len(payload.content))
    yield payload.content
    yield rest[place:]
