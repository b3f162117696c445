"""Attributes and tensors as JSON, abridged where they are long. What is cut off keeps a digest."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, SparseTensorProto, TensorProto, TypeProto

from onnxgate.domain.formats.protobuf import RAW_DATA
from onnxgate.domain.inspection.structure import Weight, WeightStorage
from onnxgate_workers.engine.graph import OnnxModel, external
from onnxgate_workers.engine.graph.interface import byte_count, dtype_name, text, type_name
from onnxgate_workers.engine.graph.weights import WeightScanner

_MAX_LIST_LENGTH = 32
_MAX_TEXT_BYTES = 500
_MAX_SHOWN_VALUES = 8

DenseOrSparse = TensorProto | SparseTensorProto

_FIELDS: dict[int, str] = {
    AttributeProto.INT: "i",
    AttributeProto.INTS: "ints",
    AttributeProto.FLOAT: "f",
    AttributeProto.FLOATS: "floats",
    AttributeProto.STRING: "s",
    AttributeProto.STRINGS: "strings",
    AttributeProto.TENSOR: "t",
    AttributeProto.TENSORS: "tensors",
    AttributeProto.SPARSE_TENSOR: "sparse_tensor",
    AttributeProto.SPARSE_TENSORS: "sparse_tensors",
    AttributeProto.TYPE_PROTO: "tp",
    AttributeProto.TYPE_PROTOS: "type_protos",
}
_KNOWN_FIELDS = frozenset(_FIELDS.values())


class AttributeReader:
    """Reads a model's attributes and weights, and adds up the tensors that it has seen."""

    def __init__(self, model: OnnxModel, scanner: WeightScanner) -> None:
        self._model = model
        self._scanner = scanner
        self.parameters = 0
        self.weight_bytes = 0

    def weight(self, tensor: DenseOrSparse) -> Weight:
        if isinstance(tensor, SparseTensorProto):
            values = self.weight(tensor.values)
            places = self._scanner.facts(tensor.indices).digest
            return Weight(values.size, "sparse", _digest(f"{values.digest}{places}".encode()))
        digest = self._scanner.facts(tensor).digest
        weight = Weight(byte_count(tensor), storage_of(self._model, tensor), digest)
        self.parameters += max(math.prod(tensor.dims), 0)
        self.weight_bytes += weight.size
        return weight

    def attribute(self, attribute: AttributeProto) -> Any:
        if attribute.ref_attr_name:
            return {"type": "reference", "name": text(attribute.ref_attr_name)}
        # The earliest exporters left the type out.
        filled = (field.name for field, _ in attribute.ListFields() if field.name in _KNOWN_FIELDS)
        name = _FIELDS.get(attribute.type) or next(filled, None)
        if name is None:
            return None
        value = getattr(attribute, name)
        if isinstance(value, bytes) or not hasattr(value, "__len__"):
            return self._item(value)
        if name in ("tensors", "sparse_tensors"):
            return [self._item(tensor) for tensor in value]
        return _abridged(value, self._item, attribute)

    def tensor(self, tensor: DenseOrSparse, weight: Weight) -> dict[str, Any]:
        dense = tensor if isinstance(tensor, TensorProto) else tensor.values
        shown = {"type": "tensor", "dtype": dtype_name(dense.data_type), "shape": list(tensor.dims)}
        if dense is tensor and (values := self._few_values(dense)) is not None:
            return shown | {"values": values}
        return shown | {"digest": weight.digest}

    def _item(self, value: object) -> Any:
        match value:
            case float():
                return _number(np.float32(value))
            case bytes():
                return _text(value)
            case TensorProto() | SparseTensorProto():
                return self.tensor(value, self.weight(value))
            case TypeProto():
                return {"type": "type", "name": type_name(value)}
        return value

    def _few_values(self, tensor: TensorProto) -> list[Any] | None:
        # A tensor can claim a small shape and still point at a huge payload.
        elsewhere = tensor.data_location == TensorProto.EXTERNAL
        if elsewhere or not 0 <= math.prod(tensor.dims) <= _MAX_SHOWN_VALUES:
            return None
        if tensor.data_type == TensorProto.STRING:
            return [_text(item) for item in tensor.string_data[:_MAX_LIST_LENGTH]]
        try:
            values = self._model.array(tensor).ravel()
        except (ValueError, TypeError, KeyError):
            return None
        if values.dtype.kind in "iub":
            return list(values.tolist())
        return None if values.dtype.kind == "c" else [_number(value) for value in values]


def storage_of(model: OnnxModel, tensor: TensorProto) -> WeightStorage:
    if tensor.data_location != TensorProto.EXTERNAL:
        return "raw" if tensor.HasField("raw_data") else "typed_list"
    lifted = model.payloads.get(external.location(tensor))
    if lifted is None:
        return "external"
    return "raw" if lifted.field == RAW_DATA else "typed_list"


def _abridged(values: Sequence[Any], show: Callable[[Any], Any], whole: AttributeProto) -> Any:
    if len(values) <= _MAX_LIST_LENGTH:
        return [show(value) for value in values]
    return {
        "type": "list",
        "start": [show(value) for value in values[:_MAX_SHOWN_VALUES]],
        "length": len(values),
        "digest": _digest(whole.SerializeToString()),
    }


def _text(raw: bytes) -> Any:
    shown = raw[:_MAX_TEXT_BYTES].decode(errors="backslashreplace")
    if len(raw) <= _MAX_TEXT_BYTES:
        return shown
    return {"type": "text", "start": shown[:80], "length": len(raw), "digest": _digest(raw)}


def _number(value: Any) -> float | str:
    """The shortest decimal that stands for the value. JSON has no NaN or infinity."""
    number = float(str(value))
    return number if math.isfinite(number) else str(number)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
