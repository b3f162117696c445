"""The model that steps edit and checks read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, numpy_helper

from onnxgate.domain.errors import Invalid, StepRefused, TooLarge, byte_size
from onnxgate.domain.files import GRAPH_FILE, LocalExtent, inner_path
from onnxgate.domain.formats import protobuf
from onnxgate.domain.signature import Signature
from onnxgate_workers.engine.content import Content, save_files
from onnxgate_workers.engine.file_types import describe_file
from onnxgate_workers.engine.graph import external, skeleton
from onnxgate_workers.engine.graph.interface import signature_of
from onnxgate_workers.engine.graph.reuse import write_reusing
from onnxgate_workers.engine.graph.skeleton import Payload
from onnxgate_workers.engine.graph.walk import all_tensors


@dataclass
class OnnxModel:
    """`proto` holds all but the large tensors' values: read those with `array` or `inline`."""

    proto: ModelProto
    payloads: dict[str, Payload]
    """Values that belong inside `model.onnx`, by the location that their tensors point at."""
    data_files: dict[str, Content]

    @classmethod
    def open(cls, files: Mapping[str, Content]) -> Self:
        proto, payloads = _parse(files[GRAPH_FILE])
        return cls(proto, payloads, {path: files[path] for path in files if path != GRAPH_FILE})

    @property
    def signature(self) -> Signature:
        return signature_of(self.proto.graph)

    def payload(self, tensor: TensorProto) -> Payload | None:
        """A tensor's values if they are not in `proto`: lifted, or in an external file."""
        if tensor.data_location != TensorProto.EXTERNAL:
            return None
        if lifted := self.payloads.get(external.location(tensor)):
            return lifted
        path, offset, length = external.resolve(tensor, self.data_files)
        return Payload(protobuf.RAW_DATA, self.data_files[path].part(offset, length), offset)

    def is_external(self, tensor: TensorProto) -> bool:
        """Whether the tensor's values are in a file other than `model.onnx`."""
        in_proto = tensor.data_location != TensorProto.EXTERNAL
        return not in_proto and external.location(tensor) not in self.payloads

    def inline(self, tensor: TensorProto) -> None:
        """Load a tensor's values into the tensor itself."""
        if payload := self.payload(tensor):
            skeleton.clear_location(tensor, explicit_location=payload.explicit_location)
            data = payload.content.read()
            if payload.field == protobuf.RAW_DATA:
                tensor.raw_data = data
            else:
                tensor.MergeFromString(protobuf.header(payload.field, len(data)) + data)

    def array(self, tensor: TensorProto) -> NDArray[Any]:
        loaded = TensorProto()
        loaded.CopyFrom(tensor)
        self.inline(loaded)
        return numpy_helper.to_array(loaded)

    def loaded(self) -> ModelProto:
        """A copy with every weight in memory, for libraries that need the values."""
        whole = ModelProto()
        whole.CopyFrom(self.proto)
        for _, tensor in all_tensors(whole):
            self.inline(tensor)
        return whole

    def weight_ranges(self) -> dict[str, list[tuple[int, int]]]:
        """For each file that the model needs, the (offset, length) of its tensors as opened."""
        ranges = {GRAPH_FILE: {(p.offset, len(p.content)) for p in self.payloads.values()}}
        for path, offset, length in self._external_ranges():
            ranges.setdefault(path, set()).add((offset, length))
        return {path: sorted(found) for path, found in ranges.items()}

    def write(self, scratch: Path, old_graph: Content | None = None) -> dict[str, Content]:
        """The model's files. Weights, and bytes that `old_graph` has too, are not copied."""
        pieces = skeleton.restore(self.proto.SerializeToString(), self.payloads)
        if (size := sum(map(len, pieces))) > onnx.checker.MAXIMUM_PROTOBUF:
            raise StepRefused(
                f"`model.onnx` would be {byte_size(size)}, and protobuf reads at most 2 GiB. "
                "Keep the weights in external data."
            )
        graph = b"".join(piece for piece in pieces if isinstance(piece, bytes))
        if old_graph:
            fresh = write_reusing(old_graph, graph, scratch)
        else:
            fresh = Content.written([graph], scratch)
        extents: list[LocalExtent] = []
        used = 0
        for piece in pieces:
            if isinstance(piece, bytes):
                extents += fresh.part(used, len(piece)).extents
                used += len(piece)
            else:
                extents += piece.extents
        needed = {path for path, _, _ in self._external_ranges()} if self.data_files else set()
        return {GRAPH_FILE: Content(extents)} | {p: self.data_files[p] for p in sorted(needed)}

    def save(self, scratch: Path) -> Path:
        """Write the model to a new folder, and return the path of its graph."""
        return save_files(self.write(scratch), scratch)

    def _external_ranges(self) -> Iterator[tuple[str, int, int]]:
        for _, tensor in all_tensors(self.proto):
            if self.is_external(tensor):
                yield external.resolve(tensor, self.data_files)


def local_files(path: Path) -> dict[str, Content]:
    """The files of a model on disk. Those that are missing are left for `validate` to report."""
    files = {GRAPH_FILE: Content.of(path.resolve())}
    model = OnnxModel.open(files)
    for _, tensor in all_tensors(model.proto):
        inner = model.is_external(tensor) and inner_path(external.location(tensor))
        if inner and inner not in files and (path.parent / inner).is_file():
            files[inner] = Content.of((path.parent / inner).resolve())
    return files


def _parse(graph: Content) -> tuple[ModelProto, dict[str, Payload]]:
    if not len(graph):
        raise Invalid("empty_file", "The file is empty, so it is not an ONNX model.")
    try:
        serialized, payloads = skeleton.lift(graph)
        proto = ModelProto.FromString(serialized)
    except (protobuf.WireError, DecodeError) as error:
        raise _unparsable(graph, error) from None
    if not proto.HasField("graph"):
        raise _unparsable(graph, protobuf.WireError("it holds no graph"))
    return proto, payloads


def _unparsable(graph: Content, error: Exception) -> Invalid | TooLarge:
    if isinstance(error, protobuf.TooDeep) or "Depth" in str(error):
        return TooLarge("graph_too_deep", "The graph's nesting is deeper than protobuf can read.")
    if kind := describe_file(graph[:512]):
        return Invalid("not_onnx", f"The file is not an ONNX model. It looks like {kind}.")
    if isinstance(error, protobuf.CutOff) and graph[:1] == b"\x08":
        return Invalid(
            "truncated_file",
            f"The file starts like an ONNX model but is cut off after {len(graph)} bytes "
            f"({error}). Copy or download it again.",
        )
    return Invalid("not_onnx", f"The file is not an ONNX model: {error}.")
