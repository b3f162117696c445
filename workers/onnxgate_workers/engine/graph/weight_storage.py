"""Move weights between memory, `model.onnx` and data files, as extents where possible."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from onnx import TensorProto, numpy_helper

from onnxgate.domain.errors import StepRefused
from onnxgate.domain.files import LocalExtent, inner_path
from onnxgate.domain.formats.protobuf import PAYLOAD_FIELDS, RAW_DATA
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.graph import OnnxModel, external, skeleton
from onnxgate_workers.engine.graph.interface import byte_count
from onnxgate_workers.engine.graph.skeleton import (
    MIN_LIFTED_BYTES,
    Payload,
)
from onnxgate_workers.engine.graph.walk import all_graphs, all_tensors

#: A runtime maps large weights into memory by the page, and reads the rest with vector loads.
_PAGE = 4096
_VECTOR = 64
_MIN_MAPPED_BYTES = 2**20
#: Packed lists of these types are laid out exactly as raw data is.
_SAME_AS_RAW = {
    ("float_data", TensorProto.FLOAT),
    ("float_data", TensorProto.COMPLEX64),
    ("double_data", TensorProto.DOUBLE),
    ("double_data", TensorProto.COMPLEX128),
}


def move_to_data_file(
    model: OnnxModel, scratch: Path, location: str, min_bytes: int = MIN_LIFTED_BYTES
) -> list[TensorProto]:
    """Move the weights that `model.onnx` holds to the end of a data file."""
    if any(path.startswith(f"{location}/") for path in model.data_files):
        raise StepRefused(f"`{location}` is a folder of this model. Choose another `location`.")
    chosen = [
        (name, tensor)
        for name, tensor in _dense_weights(model)
        if tensor.data_type != TensorProto.STRING
        and not model.is_external(tensor)
        and byte_count(tensor) >= min_bytes
    ]
    for name, tensor in chosen:
        if is_typed_list(model, tensor):
            pack_as_raw(model, name, tensor)
    tensors = [tensor for _, tensor in chosen]
    spill_to_scratch(model, scratch, tensors)
    if tensors:
        _lay_out(model, scratch, location, tensors, model.data_files.get(location, Content([])))
        _update_checksums(model, location)
    return tensors


def drop_unused_bytes(model: OnnxModel, scratch: Path) -> None:
    """Close the gaps that removed weights left in data files."""
    by_file = defaultdict(list)
    for _, tensor in all_tensors(model.proto):
        if model.is_external(tensor):
            by_file[external.resolve(tensor, model.data_files)[0]].append(tensor)
    for path, tensors in by_file.items():
        used = sum(size + _alignment(size) for size in map(byte_count, tensors))
        if used < len(model.data_files[path]):
            _lay_out(model, scratch, path, tensors, Content([]))


def spill_to_scratch(model: OnnxModel, scratch: Path, tensors: Iterable[TensorProto]) -> None:
    """Move large raw data from memory to one scratch file."""
    sized = [(tensor, len(tensor.raw_data)) for tensor in tensors]
    large = [(tensor, size) for tensor, size in sized if size >= MIN_LIFTED_BYTES]
    if not large:
        return
    written = Content.written((tensor.raw_data for tensor, _ in large), scratch)
    offset = 0
    for tensor, size in large:
        tensor.ClearField("raw_data")
        embed(model, tensor, written.part(offset, size))
        offset += size


def _dense_weights(model: OnnxModel) -> Iterator[tuple[str, TensorProto]]:
    for graph in all_graphs(model.proto):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            if node.op_type == "Constant" and node.output:
                yield from ((node.output[0], a.t) for a in node.attribute if a.HasField("t"))


def is_typed_list(model: OnnxModel, tensor: TensorProto) -> bool:
    if payload := model.payload(tensor):
        return payload.field != RAW_DATA
    return any(getattr(tensor, name) for key, name in PAYLOAD_FIELDS.items() if key != RAW_DATA)


def pack_as_raw(model: OnnxModel, name: str, tensor: TensorProto) -> None:
    payload = model.payload(tensor)
    same_bytes = payload and (PAYLOAD_FIELDS[payload.field], tensor.data_type) in _SAME_AS_RAW
    if payload and same_bytes and len(payload.content) == byte_count(tensor):
        embed(model, tensor, payload.content)
        return
    try:
        raw = numpy_helper.from_array(model.array(tensor)).raw_data
    except (ValueError, TypeError, KeyError) as error:
        raise StepRefused(f"The values of `{name}` do not fit its type or shape: {error}") from None
    skeleton.clear_location(tensor)
    for field in PAYLOAD_FIELDS.values():
        tensor.ClearField(field)
    tensor.raw_data = raw


def embed(model: OnnxModel, tensor: TensorProto, raw: Content) -> None:
    """Store these bytes in `model.onnx` as the tensor's raw data."""
    location = skeleton.new_location()
    model.payloads[location] = Payload(RAW_DATA, raw)
    skeleton.clear_location(tensor)
    skeleton.set_location(tensor, location)


def _lay_out(
    model: OnnxModel, scratch: Path, path: str, tensors: Sequence[TensorProto], start: Content
) -> None:
    """Make a data file of `start`, followed by the tensors' values."""
    zeros = Content.written([bytes(_PAGE)], scratch)
    extents, end = list(start.extents), len(start)
    placed: dict[tuple[LocalExtent, ...], int] = {}  # tied weights stay tied
    for tensor in tensors:
        if (payload := model.payload(tensor)) is None:
            raise StepRefused(f"The weight `{tensor.name}` has fewer values than its shape says.")
        size, source = len(payload.content), tuple(payload.content.extents)
        if source not in placed:
            gap = -end % _alignment(size)
            extents += [*zeros.part(0, gap).extents, *source]
            placed[source] = end + gap
            end += gap + size
        skeleton.clear_location(tensor)
        skeleton.set_location(tensor, path)
        tensor.external_data.add(key="offset", value=str(placed[source]))
        tensor.external_data.add(key="length", value=str(size))
    model.data_files[path] = Content(extents)


def _update_checksums(model: OnnxModel, path: str) -> None:
    """A tensor's optional `checksum` is the SHA-1 of its whole data file."""
    outdated = [
        entry
        for _, tensor in all_tensors(model.proto)
        for entry in tensor.external_data
        if entry.key == "checksum" and inner_path(external.location(tensor)) == path
    ]
    if outdated:
        digest = hashlib.file_digest(model.data_files[path].open(), "sha1").hexdigest()
        for entry in outdated:
            entry.value = digest


def _alignment(size: int) -> int:
    return _PAGE if size >= _MIN_MAPPED_BYTES else _VECTOR
