"""The step `to_float16`. A Cast goes wherever a value's producer and reader differ in precision.

If, Loop and Scan pass float32 to and from their subgraphs, whose nodes are converted as any other.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from onnxgate.domain.errors import quoted
from onnxgate.domain.steps import ToFloat16
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.constants import constant_tensors
from onnxgate_workers.engine.graph.element_types import element_types
from onnxgate_workers.engine.graph.interface import byte_count
from onnxgate_workers.engine.graph.opsets import require_opset
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.renaming import separate_scopes
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.skeleton import MIN_LIFTED_BYTES
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.graph.walk import defining_graphs, graphs_within
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.float16_plan import (
    FLOAT,
    FLOAT16,
    Conversion,
    plan_conversions,
    reads_any_precision,
)
from onnxgate_workers.engine.steps.support.kept_nodes import kept_nodes
from onnxgate_workers.engine.steps.support.library_passes import run_library_pass

_MIN_OPSET = 6
_LARGEST = float(np.finfo(np.float16).max)
_SMALLEST = float(np.finfo(np.float16).smallest_subnormal)


def to_float16(edit: Edit, step: ToFloat16) -> None:
    require_opset(edit.model.proto, _MIN_OPSET, "Converting to float16")

    def convert(model: OnnxModel) -> ModelProto | None:
        graph = model.proto.graph
        kept = kept_nodes(edit.model.proto, graph, step.keep_nodes, step.keep_operators)
        separate_scopes(graph)
        constants, types = constant_tensors(graph), element_types(model)
        kept_values = {name for node in kept for name in node.output if name}
        plan = plan_conversions(model.proto, types, constants, kept_values)
        if all(not inputs or node.op_type in ("Cast", "Identity") for node, inputs, _ in plan):
            return None
        converter = _Converter(model, types, constants)
        converter.apply(plan)
        if converter.clamped:
            edit.notes.append(f"Clamped values of {quoted(converter.clamped)} to ±{_LARGEST:.0f}.")
        return model.proto

    if not run_library_pass(edit, "The float16 converter", convert, inline_functions=True):
        edit.notes.append("No float32 node supports float16, so nothing was converted.")


class _Converter:
    """Values keep their names when they become float16, unless they are a graph's outputs."""

    def __init__(
        self, model: OnnxModel, types: Mapping[str, int], constants: Mapping[str, TensorProto]
    ) -> None:
        self.clamped: list[str] = []
        self._model = model
        self._types = types
        self._constants = constants
        self._names = NameAllocator(model.proto)
        self._graphs = list(graphs_within(model.proto.graph))
        self._graph_of = defining_graphs(model.proto.graph)
        self._outputs = {value.name for graph in self._graphs for value in graph.output}
        self._float16: dict[str, str] = {}
        """For a value that is produced in float16, the name under which it is."""
        self._casts: dict[str, str] = {}
        """For any value, its copy in the other precision."""

    def apply(self, plan: Sequence[Conversion]) -> None:
        self._convert_constants(plan)
        for node, inputs, outputs in plan:
            either = reads_any_precision(node, self._types)
            for position, name in enumerate(node.input):
                if position in inputs or (either and name in self._float16):
                    node.input[position] = self._float16.get(name) or self._cast(name, FLOAT16)
                elif name in self._float16:
                    node.input[position] = self._cast(name, FLOAT)
            for position in outputs:
                self._convert_output(node, position)
        for graph in self._graphs:
            remove_where(graph.value_info, lambda value: value.name in self._float16)
        sort_model(self._model.proto)

    def _convert_constants(self, plan: Sequence[Conversion]) -> None:
        """A constant stays float32 if any reader needs that. Only a small one is stored twice."""
        in_float16, in_float32 = set(), set(self._outputs)
        for node, inputs, _ in plan:
            for position, name in enumerate(node.input):
                if position in inputs:
                    in_float16.add(name)
                elif not reads_any_precision(node, self._types):
                    in_float32.add(name)
        for name, tensor in self._constants.items():
            if name in in_float16 and name not in in_float32:
                tensor.CopyFrom(self._rounded(name, tensor))
                self._float16[name] = name
            elif name in in_float16 and byte_count(tensor) < MIN_LIFTED_BYTES:
                copy = self._graph_of[name].initializer.add()
                copy.CopyFrom(self._rounded(name, tensor))
                copy.name = self._casts[name] = self._names.value(f"{name}_float16")

    def _convert_output(self, node: NodeProto, position: int) -> None:
        name = self._float16[node.output[position]] = node.output[position]
        if node.op_type == "Cast":
            next(attribute for attribute in node.attribute if attribute.name == "to").i = FLOAT16
        elif node.op_type == "ConstantOfShape":
            zero = numpy_helper.from_array(np.zeros(1, np.float32))
            value = self._rounded(name, node.attribute[0].t if node.attribute else zero)
            del node.attribute[:]
            node.attribute.append(helper.make_attribute("value", value))
        if name in self._outputs:
            node.output[position] = self._float16[name] = self._names.value(f"{name}_float16")
            self._casts[name] = name
            self._add_cast(self._graph_of[name], self._float16[name], name, FLOAT)

    def _cast(self, name: str, to: int) -> str:
        if name not in self._casts:
            self._casts[name] = self._names.value(f"{name}_float{16 if to == FLOAT16 else 32}")
            self._add_cast(self._graph_of[name], name, self._casts[name], to)
        return self._casts[name]

    def _add_cast(self, graph: GraphProto, source: str, target: str, to: int) -> None:
        name = self._names.node(f"{target}_Cast")
        graph.node.append(helper.make_node("Cast", [source], [target], name, to=to))

    def _rounded(self, name: str, tensor: TensorProto) -> TensorProto:
        """A finite value stays finite, and one that is not zero does not become zero."""
        array = self._model.array(tensor)
        sizes = np.abs(array)
        ordinary = np.isfinite(array) & (array != 0)
        if (ordinary & (sizes > _LARGEST)).any():
            self.clamped.append(name)
        bounded = np.where(ordinary, np.copysign(sizes.clip(_SMALLEST, _LARGEST), array), array)
        return numpy_helper.from_array(bounded.astype(np.float16), tensor.name)
