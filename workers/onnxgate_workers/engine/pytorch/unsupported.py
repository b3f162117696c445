"""Collects everything that prevents a conversion, to report it in one message."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from onnx import NodeProto, ValueInfoProto

from onnxgate.domain.errors import Invalid, quoted
from onnxgate_workers.engine.graph.walk import operator_name
from onnxgate_workers.engine.pytorch.preparation import Opsets, opset_for
from onnxgate_workers.engine.pytorch.tensors import STORED, element_type, element_type_name


class UnsupportedParts:
    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}

    def add(self, fault: str, place: str) -> None:
        self._places.setdefault(fault, []).append(place)

    def add_node(self, node: NodeProto, opsets: Opsets, problems: Sequence[str]) -> None:
        """With no problems, the operator has no converter at all."""
        operator = operator_name(node)
        faults = [f"{operator} with {problem}" for problem in dict.fromkeys(problems)]
        for fault in faults or [f"{operator} at opset {opset_for(node, opsets)}"]:
            self.add(fault, node.name or node.output[0])

    def check_interface(
        self, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
    ) -> None:
        for role, values in (("Input", inputs), ("Output", outputs)):
            for value in values:
                code = element_type(value.type)
                if code is not None and code not in STORED:
                    self.add(f"{role} of type {element_type_name(code)}", value.name)
                elif code is None and value.type.WhichOneof("value") not in (None, "tensor_type"):
                    self.add(f"{role} that holds a map or a sparse tensor", value.name)

    @contextmanager
    def captured(self) -> Iterator[dict[str, list[str]]]:
        """Hand the faults found in this block to the caller, instead of keeping them."""
        kept, self._places = self._places, {}
        yield self._places
        self._places = kept

    def raise_if_any(self) -> None:
        if not self._places:
            return
        faults = [f"{fault} ({quoted(places, most=3)})" for fault, places in self._places.items()]
        raise Invalid(
            "unsupported_model",
            f"The model cannot be converted to PyTorch. Unsupported: {'; '.join(faults)}. "
            "Cut these parts out of the model, or register a converter for each operator.",
        )
