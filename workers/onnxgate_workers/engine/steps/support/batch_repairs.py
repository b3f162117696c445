"""Rewrite the nodes that hard-code a batch size."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, combinations, islice, product
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from onnxgate.domain.errors import quoted
from onnxgate_workers.engine.graph.dataflow import downstream, values_read
from onnxgate_workers.engine.graph.initializers import add_weight
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.rewiring import remove_where, rewire
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.graph.walk import DEFAULT_DOMAIN, opsets_of
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.values import Array

_MAX_TRIALS = 256
_FIRST_OPSET_OF_EXPAND = 8


class OperandChange(NamedTuple):
    """One way in which a node's input, which is the same for all samples, may follow the batch."""

    name: str
    is_shape: bool
    """Whether its entry `axis` holds the batch size. If not, it is repeated along `axis`."""
    axis: int
    doubled: Array
    """The input for twice the batch size."""


def operand_changes(fixed: Mapping[str, Array], size: int) -> Iterator[Sequence[OperandChange]]:
    """Sets of changes to try: all inputs along one axis, as a Concat needs, then fewest first."""
    options = [found for name in fixed if (found := list(_changes(name, fixed[name], size)))]
    repeats = [change for found in options for change in found if not change.is_shape]
    along_one_axis = (
        [change for change in repeats if change.axis == axis]
        for axis in sorted({change.axis for change in repeats})
    )
    fewest_first = (
        changes
        for count in range(1, len(options) + 1)
        for chosen in combinations(options, count)
        for changes in product(*chosen)
    )
    return islice(chain(along_one_axis, fewest_first), _MAX_TRIALS)


def _changes(name: str, array: Array, size: int) -> Iterator[OperandChange]:
    # A lone number may be meant as it is, as in a Slice that takes the first sample.
    if array.ndim == 1 and len(array) > 1 and array.dtype == np.int64:
        for axis in np.flatnonzero(array == size)[:2].tolist():
            doubled = array.copy()
            doubled[axis] *= 2
            yield OperandChange(name, True, axis, doubled)
    for axis, length in enumerate(array.shape):
        if length == size and (array == array.take([0], axis)).all():
            yield OperandChange(name, False, axis, array.repeat(2, axis))


class BatchRepairs:
    """`source` is an input with the batch on `axis`, and `size` the batch that is hard-coded."""

    def __init__(self, edit: Edit, source: str, axis: int, size: int) -> None:
        self._edit = edit
        self._model = edit.model.proto
        self._source = (source, axis)
        self._size = size
        self._names = NameAllocator(self._model)
        inputs = (port.name for port in edit.model.signature.inputs)
        self._variable = downstream(self._model.graph, inputs)
        self._rewirings: list[tuple[NodeProto, str, str]] = []

    def reshape(self, node: NodeProto, shape: list[int], axis: int, *, copies_batch: bool) -> None:
        """Make entry `axis` of the target shape follow the batch, with a constant if possible."""
        old = node.input[1]
        zero_copies = not any(a.name == "allowzero" and a.i for a in node.attribute)
        if old not in self._variable and (-1 not in shape or (copies_batch and zero_copies)):
            entry = 0 if copies_batch and zero_copies else -1
            new = self._constant(f"{old}_any_batch", [*shape[:axis], entry, *shape[axis + 1 :]])
        else:
            new = self._scaled(old, axis, len(shape))
        self._rewirings.append((node, old, new))

    def change_operand(self, node: NodeProto, change: OperandChange) -> None:
        name, is_shape, axis, doubled = change
        if is_shape:
            new = self._scaled(name, axis, len(doubled))
        else:
            row = name
            if self._size > 1:
                row = self._node("Gather", name, self._constant("first_row", [0]), axis=axis)
            has_expand = opsets_of(self._model).get(DEFAULT_DOMAIN, 0) >= _FIRST_OPSET_OF_EXPAND
            factors = self._factors(axis, doubled.ndim, 1)
            new = self._node("Expand" if has_expand else "Tile", row, factors)
        self._rewirings.append((node, name, new))

    def finish(self) -> None:
        graph = self._model.graph
        for node, old, new in self._rewirings:
            rewire([node], old, new)
        unused = {old for _, old, _ in self._rewirings} - values_read(graph)
        unused -= {value.name for value in graph.input}
        repaired = dict.fromkeys(node.name or node.output[0] for node, _, _ in self._rewirings)
        remove_where(graph.initializer, lambda tensor: tensor.name in unused)
        remove_where(graph.node, lambda node: unused.issuperset(node.output))
        remove_where(graph.value_info, lambda value: value.name in unused)
        sort_model(self._model)
        if repaired:
            self._edit.notes.append(f"Replaced the hard-coded batch size in {quoted(repaired)}.")

    @cached_property
    def _batch(self) -> str:
        source, axis = self._source
        return self._node("Gather", self._node("Shape", source), self._constant("batch_axis", axis))

    def _scaled(self, shape: str, axis: int, rank: int) -> str:
        scaled = self._node("Mul", shape, self._factors(axis, rank, self._size))
        if self._size == 1:
            return scaled
        return self._node("Div", scaled, self._constant("former_batch", self._size))

    def _factors(self, axis: int, rank: int, others: int) -> str:
        """A list with the actual batch size at `axis`."""
        here = [int(index == axis) for index in range(rank)]
        batch = self._node("Mul", self._constant("batch_place", here), self._batch)
        rest = self._constant("other_places", [others * (1 - flag) for flag in here])
        return self._node("Add", batch, rest)

    def _constant(self, wanted: str, values: int | list[int]) -> str:
        name = self._names.value(wanted)
        add_weight(self._model, numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def _node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        output = self._names.value(f"batch_{op_type.lower()}")
        name = self._names.node(f"batch_{op_type}")
        self._model.graph.node.append(
            helper.make_node(op_type, inputs, [output], name, **attributes)
        )
        return output
