"""Read from a graph which values an input can take, by the operators that consume it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from onnx import NodeProto, TensorProto

from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.interface import text
from onnxgate_workers.engine.graph.walk import all_nodes, all_tensors
from onnxgate_workers.engine.values import Array

_KEEP_VALUES = frozenset(
    {"Cast", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Tile"}
    | {"Transpose", "Unsqueeze", "Clip", "Max", "Min"}
)
_LIMITING = frozenset(
    {"Clip", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Min", "Mod", "Slice"}
)
_MAX_LIMITS_PER_CONSTANT = 8
_RECURRENT = ("GRU", "LSTM", "RNN")
_SEQUENCE_LENS = 4
_CATEGORIES = ("cats", "keys", "pool")
_MAX_CHOICES = 4096
_MIN_POSITIONS = 8


@dataclass(frozen=True)
class Hint:
    kind: Literal["index", "lengths", "mask", "choice"]
    """Rows of a table; the lengths of sequences; ones and zeros; or one of `choices`."""
    rows: int = 0
    choices: tuple[int | str, ...] = ()
    offset: int = 0
    """The rows that come before those, as where the graph adds 2 to each index."""

    @property
    def values(self) -> Array:
        """Every valid value, where the graph lists them."""
        if self.kind == "index":
            return np.arange(self.rows)
        texts = [each for each in self.choices if isinstance(each, str)]
        return np.array(texts, object) if texts else np.array(self.choices)


def input_hints(model: OnnxModel) -> dict[str, Hint]:
    graph = ValueGraph(model)
    hints = {}
    for port in model.signature.inputs:
        found = list(graph.hints(port.name))
        is_single_value = port.shape is not None and all(size == 1 for size in port.shape)
        choices = tuple(dict.fromkeys(each for hint in found for each in hint.choices))
        tables = [hint for hint in found if hint.kind == "index" and hint.rows]
        if tables:
            hints[port.name] = min(tables, key=lambda hint: hint.rows)
        elif role := next((hint for hint in found if hint.kind in ("lengths", "mask")), None):
            hints[port.name] = role
        elif port.name.endswith("attention_mask") and "float" not in port.dtype:
            hints[port.name] = Hint("mask")  # a fused attention shows no Sub
        elif len(choices) > 1 or (choices and is_single_value):  # else it is only a marker
            hints[port.name] = Hint("choice", choices=choices)
    return hints


def position_tables(model: OnnxModel) -> set[int]:
    """The rows of each table that is read by position, which limit the length of an input."""
    graph = ValueGraph(model)
    hints = (hint for port in model.signature.inputs for hint in graph.hints(port.name))
    indexed = {hint.offset + hint.rows for hint in hints}
    sizes: set[int] = set()
    for node in all_nodes(model.proto):
        if node.op_type in ("Gather", "Slice") and node.input:
            table = graph.constants.get(graph.source(node.input[0]))
            if table is not None and (
                node.op_type == "Gather" or table.data_type != TensorProto.INT64
            ):
                sizes.update(table.dims[:-1])
    return {size for size in sizes - indexed if size >= _MIN_POSITIONS}


def new_limits(control: OnnxModel, candidate: OnnxModel) -> list[int]:
    """The integers at which only the candidate cuts, clips or compares, the largest first."""
    return sorted({number for _, number in _limits(candidate) - _limits(control)}, reverse=True)


def _limits(model: OnnxModel) -> set[tuple[str, int]]:
    graph = ValueGraph(model)
    return {
        (node.op_type, int(number))
        for node in all_nodes(model.proto)
        if node.op_type in _LIMITING
        for name in (node.input[1:3] if node.op_type == "Slice" else node.input)
        if len(numbers := graph.numbers(name)) <= _MAX_LIMITS_PER_CONSTANT
        for number in numbers
        if number == int(number)
    }


class ValueGraph:
    """Which node makes and which nodes read each value, in subgraphs too."""

    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        self.constants = dict(all_tensors(model.proto))
        self.producers: dict[str, NodeProto] = {}
        self._consumers: dict[str, list[tuple[NodeProto, int]]] = defaultdict(list)
        for node in all_nodes(model.proto):
            self.producers |= dict.fromkeys(node.output, node)
            for position, name in enumerate(node.input):
                self._consumers[name].append((node, position))

    def hints(self, name: str) -> Iterator[Hint]:
        pending, seen = [name], {name}
        while pending:
            for node, position in self._consumers[pending.pop()]:
                if node.op_type in _KEEP_VALUES and position == 0:
                    pending += [output for output in node.output if output not in seen]
                    seen.update(node.output)
                elif node.op_type == "Add":
                    yield from self._shifted(node, position)
                elif hint := self._hint(node, position):
                    yield hint

    def _shifted(self, addition: NodeProto, position: int) -> Iterator[Hint]:
        """The tables that are indexed after a constant was added."""
        for node, place in self._consumers[addition.output[0]]:
            if node.op_type == "Gather" and (hint := self._hint(node, place)):
                match self._values(self.source(addition.input[1 - position])):
                    case (int(offset),) if 0 <= offset < hint.rows:
                        yield Hint("index", hint.rows - offset, offset=offset)

    def _hint(self, node: NodeProto, position: int) -> Hint | None:
        other = self.source(node.input[1 - position]) if len(node.input) == 2 else ""
        match node.op_type, position:
            case "Gather", 1 if other in self.constants:
                axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
                return Hint("index", rows=self.constants[other].dims[axis])
            case "Sub", 1 if self._values(other) == (1,):
                return Hint("mask")
            case "Equal", _:
                return Hint("choice", choices=self._values(other))
            case "Less" | "Greater" | "LessOrEqual" | "GreaterOrEqual", _ if (
                other in self.producers and self.producers[other].op_type == "Range"
            ):
                return Hint("lengths")
        if node.op_type in _RECURRENT and position == _SEQUENCE_LENS:
            return Hint("lengths")
        for attribute in node.attribute:
            if attribute.name.partition("_")[0] in _CATEGORIES:
                return Hint("choice", choices=(*attribute.ints, *map(text, attribute.strings)))
        return None

    def source(self, name: str) -> str:
        """The value that `name` is a reshaped or dequantized copy of."""
        for _ in range(len(self.producers)):
            producer = self.producers.get(name)
            if not producer or producer.op_type not in ("Cast", "DequantizeLinear", "Unsqueeze"):
                break
            name = producer.input[0]
        return name

    def numbers(self, name: str) -> list[float]:
        """The distinct, finite numbers in a small constant."""
        tensor = self.constants.get(name := self.source(name))
        if tensor is None:
            return _scalar_attributes(self.producers.get(name))
        if tensor.data_type == TensorProto.STRING or math.prod(tensor.dims) > _MAX_CHOICES:
            return []
        values = np.unique(self._model.array(tensor).real.astype(np.float64))
        return [float(value) for value in values if np.isfinite(value)]

    def _values(self, name: str) -> tuple[int | str, ...]:
        """The strings or integers in a small constant."""
        tensor = self.constants.get(name)
        if tensor is None or math.prod(tensor.dims) > _MAX_CHOICES:
            return ()
        values = np.unique(self._model.array(tensor)).tolist()
        return tuple(v if isinstance(v, str) else int(v) for v in values if _is_discrete(v))


def _scalar_attributes(node: NodeProto | None) -> list[float]:
    attributes = node.attribute if node and node.op_type == "Constant" else ()
    return [each.i or each.f for each in attributes if each.name in ("value_int", "value_float")]


def _is_discrete(value: object) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and value.is_integer())
