"""The constant tensors of a graph, whether initializers or Constant nodes hold them."""

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

from onnxgate_workers.engine.graph.walk import graphs_within, operator_name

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
