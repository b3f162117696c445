"""The constant tensors of a graph, whether initializers or Constant nodes hold them."""

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.walk import defined_names, graphs_within, operator_name

_SHORT_FORMS = {"value_float": "f4", "value_floats": "f4", "value_int": "i8", "value_ints": "i8"}


def constant_tensors(graph: GraphProto) -> dict[str, TensorProto]:
    """The tensors by their unique names, to be edited in place. Inputs' defaults are left out.

    A Constant node that holds plain numbers is rewritten to hold a tensor.
    """
    tensors: dict[str, TensorProto] = {}
    for scope in graphs_within(graph):
        inputs = {value.name for value in scope.input}
        tensors |= {t.name: t for t in scope.initializer if t.name not in inputs}
        for node in scope.node:
            for attribute in node.attribute if operator_name(node) == "Constant" else ():
                if dtype := _SHORT_FORMS.get(attribute.name):
                    array = np.array(helper.get_attribute_value(attribute), dtype)
                    tensor = numpy_helper.from_array(array)
                    attribute.CopyFrom(helper.make_attribute("value", tensor))
                if attribute.HasField("t"):
                    tensors[node.output[0]] = attribute.t
    return tensors


def lift_constants(graph: GraphProto) -> None:
    """Make the subgraphs' constants initializers of the main graph. Names must be unique."""
    inner = list(graphs_within(graph))[1:]
    staying = defined_names(graph).union(value.name for scope in inner for value in scope.output)
    moved = {n: tensor for n, tensor in constant_tensors(graph).items() if n not in staying}
    for name, tensor in moved.items():
        add_initializer(graph, name, tensor)
    for scope in inner:
        remove_where(scope.node, lambda node: any(name in moved for name in node.output))
        remove_where(scope.initializer, lambda tensor: tensor.name in moved)


def add_initializer(graph: GraphProto, name: str, tensor: TensorProto) -> None:
    graph.initializer.append(tensor)
    graph.initializer[-1].name = name
