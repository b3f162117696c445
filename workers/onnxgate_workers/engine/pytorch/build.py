"""Builds a `torch.fx.GraphModule` from an ONNX model, node by node."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import FunctionProto, GraphProto, NodeProto, TensorProto, ValueInfoProto
from torch import fx

from onnxgate_workers.engine.graph.opsets import schema_at
from onnxgate_workers.engine.graph.walk import (
    canonical_domain,
    free_names,
    initializer_names,
    opsets_of,
    subgraphs,
)
from onnxgate_workers.engine.pytorch import preparation
from onnxgate_workers.engine.pytorch.converter import Converter, TypedNode
from onnxgate_workers.engine.pytorch.scope import (
    Binding,
    ModuleBuilder,
    Scope,
    StoredTensor,
    constant_tensor,
)
from onnxgate_workers.engine.pytorch.table import converters_for
from onnxgate_workers.engine.pytorch.tensors import STORED, element_type_name
from onnxgate_workers.engine.pytorch.unsupported import UnsupportedParts


@dataclass(frozen=True)
class ConvertedModel:
    module: fx.GraphModule
    inputs: Sequence[ValueInfoProto]
    outputs: Sequence[ValueInfoProto]


def convert(model_path: Path) -> ConvertedModel:
    """Raises Invalid, listing all that is unsupported, if the model cannot be converted."""
    model = onnx.load(model_path, format="protobuf", load_external_data=False)
    stored = initializer_names(model.graph)
    inputs = [value for value in model.graph.input if value.name not in stored]
    weights = preparation.detach_large_weights(model.graph)
    opsets = opsets_of(model)
    graph = preparation.sorted_and_typed(model.graph, opsets, model.functions)

    translator = _GraphTranslator(model_path.parent, model.functions)
    translator.unsupported.check_interface(inputs, graph.output)
    scope = Scope(ModuleBuilder(), opsets)
    scope.values.update({value.name: scope.builder.argument(value.name) for value in inputs})
    scope.values.update({tensor.name: translator.constant(tensor, scope) for tensor in weights})
    results = [translator.operand(value, scope) for value in translator.add_graph(graph, scope)]
    translator.unsupported.raise_if_any()
    module = scope.builder.finish(results[0] if len(results) == 1 else tuple(results))
    return ConvertedModel(module, inputs, list(graph.output))


class _GraphTranslator:
    """Continues after a node that it cannot convert, so that the refusal lists them all."""

    def __init__(self, folder: Path, functions: Sequence[FunctionProto]) -> None:
        self.unsupported = UnsupportedParts()
        self._folder = folder
        self._functions = {(f.domain, f.name, f.overload): f for f in functions}

    def constant(self, tensor: TensorProto, scope: Scope, name: str = "") -> StoredTensor:
        return StoredTensor(name or tensor.name, tensor, scope.builder, self._folder)

    def add_graph(self, graph: GraphProto, scope: Scope) -> list[Binding]:
        """Add the nodes of a graph whose inputs are defined already, and return its outputs."""
        scope.learn_types(graph)
        for tensor in graph.initializer:
            scope.values.setdefault(tensor.name, self.constant(tensor, scope))
        for sparse in graph.sparse_initializer:
            self.unsupported.add("Sparse initializer", sparse.values.name)
            scope.values[sparse.values.name] = None
        for proto in graph.node:
            scope.define(proto.output, self._add_node(proto, scope))
        return [scope.value(output.name) for output in graph.output]

    def operand(self, value: Binding, scope: Scope, trainable: bool = False) -> fx.Node | None:
        if isinstance(value, StoredTensor):
            if value.stored.data_type not in STORED:
                kind = element_type_name(value.stored.data_type)
                self.unsupported.add(f"Constant of type {kind}", value.name)
                return None
            value = value.node(trainable)
        return None if value is None else scope.builder.reach(value)

    def _add_node(self, proto: NodeProto, scope: Scope) -> Sequence[Binding]:
        """Return a value for each output that has a name."""
        inputs = [scope.value(name) for name in proto.input]
        node = TypedNode(
            proto,
            [scope.type(name) for name in proto.input],
            [scope.type(name) for name in proto.output],
            [value.stored if isinstance(value, StoredTensor) else None for value in inputs],
        )
        domain = canonical_domain(proto.domain)
        if (domain, proto.op_type) == ("", "Identity"):
            return inputs
        if (domain, proto.op_type) == ("", "Constant"):
            if (tensor := constant_tensor(node.attributes)) is not None:
                return [self.constant(tensor, scope, proto.output[0])]
            return self._refuse(node, scope, [f"attribute `{a.name}`" for a in proto.attribute])

        opset = preparation.opset_for(proto, scope.opsets)
        schema = schema_at(proto, opset)
        revised_in = schema.since_version if schema else 0
        problems: list[str] = []
        for converter in converters_for(domain, proto.op_type, opset, revised_in):
            problems = list(converter.problems(node))
            if not problems:
                return self._call(converter, node, inputs, scope)
        return self._expand(node, inputs, scope, opset, problems)

    def _expand(
        self,
        node: TypedNode,
        inputs: Sequence[Binding],
        scope: Scope,
        opset: int,
        problems: list[str],
    ) -> Sequence[Binding]:
        """Convert a node that no converter takes through its function body, if it has one."""
        proto = node.proto
        local = self._functions.get((proto.domain, proto.op_type, proto.overload))
        function = local or preparation.standard_body(proto, opset, node.input_types)
        # A body has names of its own, among which a subgraph would not find what it captures.
        if function is None or any(map(free_names, subgraphs(proto))):
            return self._refuse(node, scope, problems)

        inner = Scope(scope.builder, {**scope.opsets, **opsets_of(function)})
        inner.values.update(zip(function.input, inputs, strict=False))
        body = preparation.instantiate(function, proto, node.input_types)
        body = preparation.sorted_and_typed(body, inner.opsets, list(self._functions.values()))
        if local:
            return self.add_graph(body, inner)
        # The user never wrote the standard's body, so its faults are reported as the node's.
        with self.unsupported.captured() as faults:
            results = self.add_graph(body, inner)
        if faults:
            needs = [f"a definition that needs {fault}" for fault in faults]
            return self._refuse(node, scope, problems or needs)
        return results

    def _refuse(self, node: TypedNode, scope: Scope, problems: Sequence[str]) -> Sequence[Binding]:
        self.unsupported.add_node(node.proto, scope.opsets, problems)
        for graph in subgraphs(node.proto):
            self._subgraph("refused", graph, scope)
        return [None] * len(node.proto.output)

    def _call(
        self, converter: Converter, node: TypedNode, inputs: Sequence[Binding], scope: Scope
    ) -> Sequence[Binding]:
        count = max((index + 1 for index, name in enumerate(node.proto.input) if name), default=0)
        arguments = [
            self._argument(converter, position, inputs, scope) for position in range(count)
        ]
        keywords = converter.keywords(node)
        for name, value in keywords.items():
            if isinstance(value, GraphProto):
                keywords[name] = self._subgraph(name, value, scope)
            elif isinstance(value, TensorProto):
                keywords[name] = self.operand(self.constant(value, scope, name), scope)

        graph = scope.builder.graph
        result = graph.call_function(converter.function, tuple(arguments), keywords)
        if not converter.returns_tuple:
            return [result]
        wanted = [index for index, name in enumerate(node.proto.output) if name]
        return [graph.call_function(operator.getitem, (result, index)) for index in wanted]

    def _argument(
        self, converter: Converter, position: int, inputs: Sequence[Binding], scope: Scope
    ) -> Any:
        value, name = inputs[position], converter.input_name(position)
        if not isinstance(value, StoredTensor):
            return self.operand(value, scope)
        marks = converter.annotation(name)
        if "literal" in marks and value.stored.data_type in STORED:
            return value.read().tolist()
        # A single number is an epsilon or an exponent, unless it is in a layer's weight position.
        is_bias = converter.function is operator.add and any(
            isinstance(other, fx.Node) and other.target is torch.matmul for other in inputs
        )
        in_layer = name in ("weight", "bias", "slope") or (is_bias and len(value.stored.dims) == 1)
        trainable = "fixed" not in marks and (in_layer or prod(value.stored.dims) > 1)
        return self.operand(value, scope, trainable)

    def _subgraph(self, name: str, graph: GraphProto, outer: Scope) -> fx.Node:
        """A callable from the subgraph's inputs to a tuple of its outputs."""
        scope = Scope(ModuleBuilder(outer.builder), outer.opsets, outer)
        scope.values.update(
            {value.name: scope.builder.argument(value.name) for value in graph.input}
        )
        results = tuple(self.operand(value, scope) for value in self.add_graph(graph, scope))
        module = outer.builder.attribute(name, scope.builder.finish(results))
        if not scope.builder.captured:
            return module
        return outer.builder.graph.call_function(partial, (module, *scope.builder.captured))
