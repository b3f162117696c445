"""Rewrite the nodes that hard-code a batch size."""

from functools import cached_property

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from onnxgate.domain.errors import quoted
from onnxgate_workers.engine.graph.dataflow import downstream, values_read
from onnxgate_workers.engine.graph.initializers import add_weight
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.rewiring import remove_where, replace_name
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.steps.edit import Edit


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
            new = self._node("Mul", old, self._factors(axis, len(shape)))
            if self._size > 1:
                new = self._node("Div", new, self._constant("former_batch", self._size))
        self._rewirings.append((node, old, new))

    def expand(self, node: NodeProto, name: str, axis: int, rank: int) -> None:
        self._rewirings.append((node, name, self._node("Expand", name, self._factors(axis, rank))))

    def finish(self) -> None:
        graph = self._model.graph
        for node, old, new in self._rewirings:
            replace_name(node.input, old, new)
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

    def _factors(self, axis: int, rank: int) -> str:
        """A list with the actual batch size at `axis`, and the hard-coded one elsewhere."""
        here = [int(index == axis) for index in range(rank)]
        batch = self._node("Mul", self._constant("batch_place", here), self._batch)
        rest = self._constant("other_places", [self._size * (1 - flag) for flag in here])
        return self._node("Add", batch, rest)

    def _constant(self, wanted: str, values: int | list[int]) -> str:
        name = self._names.value(wanted)
        add_weight(self._model, numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def _node(self, op_type: str, *inputs: str) -> str:
        output = self._names.value(f"batch_{op_type.lower()}")
        name = self._names.node(f"batch_{op_type}")
        self._model.graph.node.append(helper.make_node(op_type, inputs, [output], name))
        return output
