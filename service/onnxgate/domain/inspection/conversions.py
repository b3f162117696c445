"""See a graph without the nodes that lowering its precision has added."""

from collections import defaultdict
from dataclasses import replace

from onnxgate.domain.inspection.structure import MAIN_GRAPH, Node, Structure

_QUANTIZERS = ("QuantizeLinear", "DynamicQuantizeLinear")
_CONVERSIONS = ("Cast", "CastLike", "DequantizeLinear", *_QUANTIZERS)
#: The float operator that each stands for, and the positions of that operator's inputs.
_INTEGER_OPERATORS = {
    "MatMulInteger": ("MatMul", (0, 1)),
    "ConvInteger": ("Conv", (0, 1)),
    "QLinearMatMul": ("MatMul", (0, 3)),
    "QLinearConv": ("Conv", (0, 3, 8)),
}


class WithoutConversions:
    """In `structure`, each reader of a converted value reads its source. `whole` must be sorted."""

    def __init__(self, whole: Structure) -> None:
        self._whole = whole
        self._sources: dict[int | None, int] = {}
        self._scales: set[int | None] = set()
        self._unfinished: set[int | None] = set()
        kept = [index for index, node in enumerate(whole.nodes) if not self._absorb(node)]
        self.structure = self._with_only(kept)

        self._named = {v.name: i for i, v in enumerate(whole.values) if v.graph == MAIN_GRAPH}
        self.forms: dict[int, dict[str, str]] = defaultdict(dict)
        """For each source: its name and those of its conversions, with their operators."""
        for name, index in self._named.items():
            if index not in self._unfinished and index not in self._scales:
                self.forms[self._sources.get(index, index)][name] = self._operator(index)
        last_forms = (list(forms.items())[-1] for forms in self.forms.values())
        final = {name for name, operator in last_forms if operator not in _QUANTIZERS}
        self.auxiliary = self._named.keys() - final
        """Scales, quantized copies, and values that are converted further."""

    def source_of(self, name: str) -> int | None:
        index = self._named.get(name)
        return self._sources.get(index, index)

    def _absorb(self, node: Node) -> bool:
        """Record a node that only converts a value or computes a scale. False for any other."""
        if not node.inputs or not node.outputs or (value := node.inputs[0]) is None:
            return False
        source = self._sources.get(value, value)
        if node.op_type == "Mul" and value in self._scales:
            self._scales.update(node.outputs)
            return True
        rescales = node.op_type == "Mul" and node.inputs[-1] in self._scales
        adds_bias = (node.op_type, self._operator(source), self._operator(node.inputs[-1]))
        if rescales or adds_bias == ("Add", "ConvInteger", "Reshape"):
            self._unfinished.add(value)
        elif node.op_type not in _CONVERSIONS:
            return False
        self._sources[node.outputs[0]] = source
        self._scales.update(node.outputs[1:])
        return True

    def _operator(self, value: int | None) -> str:
        producer = None if value is None else self._whole.values[value].producer
        return "" if producer is None else self._whole.nodes[producer].op_type

    def _with_only(self, kept: list[int]) -> Structure:
        whole = self._whole
        place: dict[int | None, int] = {index: new for new, index in enumerate(kept)}
        parts = {
            "nodes": [self._as_float(whole.nodes[index]) for index in kept],
            "values": [replace(v, producer=place.get(v.producer)) for v in whole.values],
            "graphs": [
                replace(
                    graph,
                    owner=place.get(graph.owner),
                    outputs=[self._sources.get(value, value) for value in graph.outputs],
                )
                for graph in whole.graphs
            ],
        }
        return whole.model_copy(update=parts)

    def _as_float(self, node: Node) -> Node:
        op_type, slots = _INTEGER_OPERATORS.get(node.op_type, (node.op_type, None))
        inputs = (v for slot, v in enumerate(node.inputs) if slots is None or slot in slots)
        return replace(node, op_type=op_type, inputs=[self._sources.get(v, v) for v in inputs])
