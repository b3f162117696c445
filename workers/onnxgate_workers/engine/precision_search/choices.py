"""What `fit` can choose for each step: its options, and the nodes to keep in float32."""

from collections import Counter
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass

from onnx import ModelProto, NodeProto, TensorProto

from onnxgate.domain.steps import QuantizeDynamic, QuantizeStatic, ToFloat16
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.element_types import element_types
from onnxgate_workers.engine.graph.interface import byte_count
from onnxgate_workers.engine.graph.walk import all_tensors, nodes_in_order, subgraphs
from onnxgate_workers.engine.steps.support.kept_nodes import kept_nodes

LoweringStep = ToFloat16 | QuantizeDynamic | QuantizeStatic

#: In the order in which they are tried. An option that the recipe sets is never changed.
_OPTIONS: dict[type[LoweringStep], list[dict[str, object]]] = {
    ToFloat16: [{}],
    QuantizeDynamic: [{}, {"per_channel": True}, {"per_channel": True, "reduce_range": True}],
    QuantizeStatic: [{}, {"reduce_range": True}],
}
_NOT_CONVERTED = ("Constant", "Shape", "Size", "If", "Loop", "Scan")


@dataclass(frozen=True)
class KeepableNode:
    address: str
    node: NodeProto
    outer_values: list[str]
    """Its outputs, or those of the main graph's node that holds it."""
    cost: int
    """What keeping it costs, compared with the others."""


def option_sets(step: LoweringStep) -> list[LoweringStep]:
    """The step without `fit`, with each set of options that is worth trying."""
    written = step.model_dump(exclude_unset=True, exclude={"fit", "fit_seconds"})
    steps = [type(step).model_validate(each | written) for each in _OPTIONS[type(step)]]
    return list({each.model_dump_json(): each for each in steps}.values())


def keeping(step: LoweringStep, addresses: list[str]) -> LoweringStep:
    more = {"keep_nodes": [*step.keep_nodes, *addresses]} if addresses else {}
    return step.model_copy(update=more)


def keepable_nodes(model: OnnxModel, step: LoweringStep) -> list[KeepableNode]:
    """The nodes that the step would change, in graph order."""
    proto = model.proto
    operators = step.keep_operators if isinstance(step, ToFloat16) else []
    kept = {tuple(n.output) for n in kept_nodes(proto, proto.graph, step.keep_nodes, operators)}
    cost_of = _float16_cost(model) if isinstance(step, ToFloat16) else _quantizer_cost(proto, step)
    names = Counter(node.name for node, _ in _nodes(proto))
    found = []
    for node, owner in _nodes(proto):
        if (cost := cost_of(node)) and tuple(node.output) not in kept:
            is_named = node.name and names[node.name] == 1
            address = node.name if is_named else next(filter(None, node.output))
            found.append(KeepableNode(address, node, list(owner.output), cost))
    return found


def _nodes(model: ModelProto) -> Iterator[tuple[NodeProto, NodeProto]]:
    """Each node, with the main graph's node that holds it."""
    for owner in model.graph.node:
        yield owner, owner
        for graph in subgraphs(owner):
            yield from ((node, owner) for _, node in nodes_in_order(graph))


def _float16_cost(model: OnnxModel) -> Callable[[NodeProto], int]:
    """Every node that computes in float32 costs the same."""
    types = element_types(OnnxModel(deepcopy(model.proto), model.payloads, model.data_files))
    floats = {name for name, kind in types.items() if kind == TensorProto.FLOAT}
    return lambda node: (
        node.op_type not in _NOT_CONVERTED and not floats.isdisjoint([*node.input, *node.output])
    )


def _quantizer_cost(
    model: ModelProto, step: QuantizeDynamic | QuantizeStatic
) -> Callable[[NodeProto], int]:
    """A layer costs the size of the float32 matrices that its weights are computed from."""
    sizes = {
        name: byte_count(tensor) if tensor.data_type == TensorProto.FLOAT and tensor.dims[1:] else 0
        for name, tensor in all_tensors(model)
    }
    for _, node in nodes_in_order(model.graph):
        if sizes.keys() >= set(node.input) and node.output and node.output[0] not in sizes:
            sizes |= dict.fromkeys(node.output, sum(sizes[name] for name in node.input))
    layers = {*step.operators, *(function.name for function in model.functions)}
    if isinstance(step, QuantizeDynamic) and "MatMul" in layers:
        layers.add("Gemm")
    return lambda node: sum(sizes.get(name, 0) for name in node.input if node.op_type in layers)
