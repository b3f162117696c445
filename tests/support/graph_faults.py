"""Change a model as a faulty export would, and run it without the gate."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

from onnxgate_workers.engine.graph.walk import graphs_within


def run_bare(model, feed):
    """The outputs, or the text of the error."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    onnxruntime.set_seed(0)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    try:
        return session.run(None, feed)
    except Exception as error:  # onnxruntime's errors share no base class
        return str(error)


def agree(first, second):
    if isinstance(first, str) or isinstance(second, str):
        return False
    return all(
        a.shape == b.shape and np.allclose(a, b, rtol=1e-3, atol=1e-5)
        for a, b in zip(first, second, strict=True)
    )


def ints(*values):
    return np.array(values, np.int64)


def at_input(name, text, **constants):
    """Pass an input through nodes that lead from `x` to `y`."""

    def plant(model):
        _rename(model.graph, name, f"{name}.y")
        nodes = [*_nodes(text, constants, name, {"x": name}), *model.graph.node]
        graph = onnx.GraphProto(node=nodes)
        del model.graph.node[:]
        model.graph.node.extend(graph.node)

    return plant


def at_output(text, within=lambda model: model.graph, **constants):
    """Pass the first output of a graph through nodes that lead from `x` to `y`."""

    def plant(model):
        graph = within(model)
        name = graph.output[0].name
        _rename(graph, name, f"{name}.x")
        graph.node.extend(_nodes(text, constants, name, {"y": name}))

    return plant


def in_weight(shape, change, within=lambda model: model.graph):
    """Replace the first weight of a shape with `change` of it."""

    def plant(model):
        tensor = next(each for each in weights(within(model)) if tuple(each.dims) == shape)
        values = change(numpy_helper.to_array(tensor).copy())
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))

    return plant


def all_of(*changes):
    def plant(model):
        for change in changes:
            change(model)

    return plant


def weights(graph):
    for scope in graphs_within(graph):
        yield from scope.initializer
        constants = (node for node in scope.node if node.op_type == "Constant")
        yield from (node.attribute[0].t for node in constants if node.attribute[0].HasField("t"))


def change_weights(change):
    """Apply `change` to every float32 weight that has at least two axes."""

    def plant(model):
        for tensor in weights(model.graph):
            if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
                values = change(numpy_helper.to_array(tensor)).astype(np.float32)
                tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))

    return plant


def branch(name):
    def graph_of(model):
        node = next(node for node in model.graph.node if node.op_type == "If")
        return next(each.g for each in node.attribute if each.name == name)

    return graph_of


def rows_reversed(rows):
    def change(table):
        table[rows] = table[rows][..., ::-1].copy()
        return table

    return change


def _rename(graph, old, new):
    for scope in graphs_within(graph):
        for node in scope.node:
            for names in (node.input, node.output):
                if old in names:
                    names[:] = [new if each == old else each for each in names]


def _nodes(text, constants, prefix, fixed_names):
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(value)))
        for name, value in constants.items()
    ]
    nodes += parser.parse_graph(f"planted (x) => (y) {{ {text} }}").node
    for node in nodes:
        for names in (node.input, node.output):
            names[:] = [each and fixed_names.get(each, f"{prefix}.{each}") for each in names]
    return nodes
