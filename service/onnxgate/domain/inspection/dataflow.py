"""The data flow of a structure, and fingerprints of its nodes that do not depend on names."""

from collections import defaultdict
from collections.abc import Hashable

from onnxgate.domain.inspection.structure import Structure


class DataFlow:
    """A subgraph's outputs count as further inputs of the node that holds it."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.nodes, self.values, self.graphs = structure.nodes, structure.values, structure.graphs
        self.reads = [
            node.inputs
            + [v for _, held in sorted(node.subgraphs.items()) for v in self.graphs[held].outputs]
            for node in self.nodes
        ]
        self.readers: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """For each value, every (node, slot) that reads it."""
        for node, reads in enumerate(self.reads):
            for slot, value in enumerate(reads):
                if value is not None:
                    self.readers[value].append((node, slot))

        kinds = [hash((node.operator, repr(node.attributes))) for node in self.nodes]
        order = self._order()
        self.upstream = self._upstream(kinds, order)
        """Equal for nodes that compute the same from the inputs and weights."""
        self.downstream = self._downstream(order)
        """Equal for nodes that reach the outputs through the same operators."""

    def producer(self, value: int | None) -> int | None:
        return None if value is None else self.values[value].producer

    def digest(self, value: int | None) -> str | None:
        weight = None if value is None else self.values[value].weight
        return None if weight is None else weight.digest

    def names(self, values: list[int | None]) -> tuple[str, ...]:
        return tuple("" if value is None else self.values[value].name for value in values)

    def _order(self) -> list[int]:
        """A topological order. Nodes in or after a cycle come last, in their stored order."""
        waiting = [sum(self.producer(value) is not None for value in reads) for reads in self.reads]
        order = [node for node, count in enumerate(waiting) if not count]
        for node in order:  # grows while it is read
            for value in self.nodes[node].outputs:
                for reader, _ in () if value is None else self.readers[value]:
                    waiting[reader] -= 1
                    if not waiting[reader]:
                        order.append(reader)
        return order + [node for node, count in enumerate(waiting) if count]

    def _upstream(self, kinds: list[int], order: list[int]) -> list[int]:
        of_value: dict[int | None, Hashable] = {
            index: self.digest(index) for index in range(len(self.values))
        }
        for graph in self.graphs:
            fed = (value for value in graph.inputs if self.values[value].kind == "input")
            of_value.update((value, place) for place, value in enumerate(fed))
        of_node = [0] * len(self.nodes)
        for node in order:
            of_node[node] = hash((kinds[node], *map(of_value.get, self.reads[node])))
            for slot, value in enumerate(self.nodes[node].outputs):
                if value is not None and self.digest(value) is None:
                    of_value[value] = (of_node[node], slot)
        return of_node

    def _downstream(self, order: list[int]) -> list[int]:
        exits: dict[int, list[int]] = defaultdict(list)
        for graph in self.graphs:
            for place, output in enumerate(graph.outputs if graph.owner is None else ()):
                exits[output].append(hash((graph.label, place)))
        of_node = [0] * len(self.nodes)
        for node in reversed(order):
            uses = [
                frozenset([*exits.get(v, ()), *((of_node[n], slot) for n, slot in self.readers[v])])
                for v in self.nodes[node].outputs
                if v is not None
            ]
            of_node[node] = hash((self.nodes[node].operator, *uses))
        return of_node
