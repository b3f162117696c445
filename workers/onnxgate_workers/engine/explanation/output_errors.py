"""Measure what a wrong value does to the outputs, by putting it alone into the control."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from onnx import ModelProto, TensorProto, helper

from onnxgate_workers.engine.explanation.differences import largest_error
from onnxgate_workers.engine.explanation.network import Network
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.runtime import Unrunnable
from onnxgate_workers.engine.values import Array, Values

#: The types that onnxruntime's Where takes.
_REPLACEABLE = ("float16", "float32", "float64", "int32", "int64")


def output_errors(
    control: Network, feed: Values, wrong: Mapping[str, tuple[str, Callable[[], Array]]]
) -> Iterator[tuple[str, float]]:
    """`wrong` has, under any key, the name of a control's value and what to put in its place."""
    dtypes = {name: load().dtype for name, load in wrong.values() if name in control.positions}
    dtypes = {name: dtype for name, dtype in dtypes.items() if dtype.name in _REPLACEABLE}
    if not dtypes:
        return
    proto = ModelProto()
    proto.CopyFrom(control.model.proto)
    names, feed = NameAllocator(proto), dict(feed)
    switches = {}
    for name, dtype in dtypes.items():
        own, switch, given = (names.value(f"{name}_{role}") for role in ("own", "switch", "given"))
        producer = proto.graph.node[control.positions[name]]
        producer.output[:] = [own if output == name else output for output in producer.output]
        proto.graph.node.append(helper.make_node("Where", [switch, given, own], [name]))
        for added, kind in (
            (switch, TensorProto.BOOL),
            (given, helper.np_dtype_to_tensor_dtype(dtype)),
        ):
            proto.graph.input.append(helper.make_tensor_value_info(added, kind, None))
        feed |= {switch: np.array(False), given: np.zeros((), dtype)}
        switches[name] = switch, given
    try:
        runner = control.runner(proto)
        expected = runner.run_again(feed)
    except Unrunnable:  # such as in an opset that has no Where
        return
    for key, (name, load) in wrong.items():
        if name in switches:
            switch, given = switches[name]
            try:
                outputs = runner.run_again(feed | {switch: np.array(True), given: load()})
            except Unrunnable:
                yield key, math.inf
            else:
                yield key, largest_error(outputs, expected)
