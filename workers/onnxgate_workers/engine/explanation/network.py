"""Run a model's main graph a few nodes at a time, so that every value is seen in bounded memory.

onnxruntime's optimizations are off. They would fuse different nodes in the two models.
"""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from onnxgate.domain.policy import Runtime
from onnxgate_workers.engine.calls import Workspace
from onnxgate_workers.engine.explanation.value_store import ValueStore
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.initializers import MIN_IR_FOR_UNLISTED_WEIGHTS
from onnxgate_workers.engine.graph.interface import byte_count
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.unique_names import fresh_name
from onnxgate_workers.engine.graph.value_info import clear_shapes, infer_types, types_in
from onnxgate_workers.engine.graph.walk import all_names, all_nodes, names_read
from onnxgate_workers.engine.runtime import SEED, Runner, Unrunnable, random_operators
from onnxgate_workers.engine.values import Value, Values, leaves

#: For the weights of one part, and again for its values. A single node may exceed it.
PART_BYTES = 2**27
_FIRST_PART_NODES = 16
_MAX_PART_NODES = 256


@dataclass
class NodeFailure(Exception):
    node: NodeProto
    detail: str


class Network:
    def __init__(self, model: OnnxModel, runtime: Runtime, workspace: Workspace) -> None:
        proto = ModelProto()
        proto.CopyFrom(model.proto)
        sort_model(proto)
        _seed_random_nodes(proto)
        self.model = OnnxModel(proto, model.payloads, model.data_files)
        self.nodes = list(proto.graph.node)
        self.positions = {name: i for i, n in enumerate(self.nodes) for name in n.output if name}
        self._reads = [names_read(node) for node in self.nodes]
        self._weight_bytes = {t.name: byte_count(t) for t in proto.graph.initializer} | {
            node.output[0]: sum(byte_count(a.t) for a in node.attribute)
            for node in self.nodes
            if node.op_type == "Constant"
        }
        self._names = all_names(proto.graph)
        self._types = types_in(infer_types(self.model).graph)
        self._runtime, self._workspace = runtime, workspace

    def producer(self, name: str) -> NodeProto:
        return self.nodes[self.positions[name]]

    def weight_bytes(self, node: NodeProto) -> int:
        return sum(self._weight_bytes.get(name, 0) for name in names_read(node))

    def sources(self, names: Iterable[str], known: Collection[str]) -> list[int]:
        """The positions of the nodes that compute these values from the known ones."""
        pending = [self.positions[name] for name in names]
        found = set(pending)
        for position in pending:  # grows while it is read
            reads = (name for name in self._reads[position] if name not in known)
            new = {self.positions[name] for name in reads if name in self.positions} - found
            found |= new
            pending += new
        return sorted(found)

    def run(
        self,
        feed: Values,
        store: ValueStore,
        replaced: Mapping[str, Callable[[], Value]] | None = None,
    ) -> Iterator[str]:
        """Store each value that depends on the feed or is an output, and yield its name.

        The readers of a `replaced` value get its replacement. Raises `NodeFailure`.
        """
        store.update(feed)
        pending = self._nodes_to_run(feed)
        count, largest = _FIRST_PART_NODES, max(map(_size, feed.values()), default=0)
        while pending:
            part = self._within_budget(pending[: max(1, min(count, PART_BYTES // (largest or 1)))])
            try:
                values = self._run_part(part, store, replaced or {})
            except Unrunnable as error:
                if len(part) == 1:
                    raise NodeFailure(self.nodes[part[0]], error.detail) from None
                count = len(part) // 2
                continue
            largest = max(map(_size, values.values()), default=0)
            count, pending = min(2 * len(part), _MAX_PART_NODES), pending[len(part) :]
            for name in list(values):
                store[name] = values.pop(name)
                yield name

    def runner(self, variant: ModelProto) -> Runner:
        model = OnnxModel(variant, self.model.payloads, self.model.data_files)
        path = model.save(self._workspace.scratch)
        try:
            return Runner(model, path, self._runtime, self._workspace.config, optimize=False)
        finally:
            shutil.rmtree(path.parent)

    def _nodes_to_run(self, feed: Values) -> list[int]:
        """The rest compute only weights, and go into each part that reads them."""
        outputs = {value.name for value in self.model.proto.graph.output}
        varying, found = set(feed), []
        for position in self.sources(outputs & self.positions.keys(), ()):
            made = self.nodes[position].output
            if not varying.isdisjoint(self._reads[position]) or not outputs.isdisjoint(made):
                varying.update(made)
                found.append(position)
        return found

    def _within_budget(self, positions: Sequence[int]) -> Sequence[int]:
        sizes = np.cumsum([self.weight_bytes(self.nodes[position]) for position in positions])
        return positions[: max(1, int(np.sum(sizes <= PART_BYTES)))]

    def _run_part(
        self, part: Sequence[int], store: ValueStore, replaced: Mapping[str, Callable[[], Value]]
    ) -> Values:
        made = [name for position in part for name in self.nodes[position].output if name]
        positions = self.sources(made, store)
        read = dict.fromkeys(name for position in positions for name in self._reads[position])
        feed = {name: replaced[name]() for name in read if name in replaced}
        feed |= {name: store[name] for name in read if name in store and name not in feed}
        own = {name: fresh_name(name, self._names) if name in feed else name for name in made}

        proto = self._graph_of(positions, read.keys() - feed.keys())
        for node in proto.graph.node:
            node.output[:] = [own.get(name, name) for name in node.output]
        proto.graph.input.extend(self._declared(name, name, feed[name]) for name in feed)
        proto.graph.output.extend(self._declared(own[name], name) for name in made)
        values = self.runner(proto).run(feed)
        return {name: values[own[name]] for name in made}

    def _graph_of(self, positions: Iterable[int], weights: Collection[str]) -> ModelProto:
        whole = self.model.proto
        part = ModelProto(
            ir_version=max(whole.ir_version, MIN_IR_FOR_UNLISTED_WEIGHTS),
            opset_import=whole.opset_import,
            functions=whole.functions,
        )
        part.graph.node.extend(self.nodes[position] for position in positions)
        part.graph.initializer.extend(t for t in whole.graph.initializer if t.name in weights)
        part.graph.sparse_initializer.extend(
            sparse for sparse in whole.graph.sparse_initializer if sparse.values.name in weights
        )
        return part

    def _declared(self, name: str, like: str, value: Value = None) -> ValueInfoProto:
        """With no shape, because a recorded one may be wrong."""
        declared = ValueInfoProto(name=name, type=self._types.get(like))
        sample = value[0] if isinstance(value, list) and value else value
        if isinstance(sample, np.ndarray):
            kind = helper.make_tensor_type_proto(
                helper.np_dtype_to_tensor_dtype(sample.dtype), None
            )
            declared.type.CopyFrom(
                kind if sample is value else helper.make_sequence_type_proto(kind)
            )
        clear_shapes([declared])
        return declared


def _seed_random_nodes(model: ModelProto) -> None:
    """Without a seed of its own, a node's numbers depend on its position in the graph."""
    operators = random_operators(model)
    for node in all_nodes(model):
        if node.op_type in operators and all(a.name != "seed" for a in node.attribute):
            seed = SEED if node.op_type == "Dropout" else float(SEED)
            node.attribute.append(helper.make_attribute("seed", seed))


def _size(value: Value) -> int:
    return sum(array.nbytes for _, array in leaves(value))
