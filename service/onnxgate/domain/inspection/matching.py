"""Match the nodes and values of one model with those of another.

Evidence is used from the strongest to the weakest, and a place in the graph outweighs a name. So
a rename, even a swap, pairs everything, and an edit in the middle leaves both ends paired. A poor
pairing can make a diff longer, but never hides a difference: each pair is compared afterwards.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from onnxgate.domain.inspection.dataflow import DataFlow
from onnxgate.domain.inspection.structure import MAIN_GRAPH, Structure

#: What two things must share to be paired. None pairs with nothing.
MatchKey = Callable[[DataFlow, int], Hashable]


class Pairs(dict[int, int]):
    """Old → new, one to one."""

    def __init__(self) -> None:
        super().__init__()
        self.taken: set[int] = set()

    def add(self, old: int | None, new: int | None) -> bool:
        if old is None or new is None or old in self or new in self.taken:
            return False
        self[old] = new
        self.taken.add(new)
        return True


class Matching:
    def __init__(self, old: Structure, new: Structure) -> None:
        self.old, self.new = DataFlow(old), DataFlow(new)
        self.nodes, self.values, self.graphs = Pairs(), Pairs(), Pairs()
        self._pair_nodes()
        self._pair_graphs()
        self._pair_values()
        self.replacements = self._split_off_replacements()
        """Nodes of another operator in the same place. Only their values are paired."""

    def _pair_nodes(self) -> None:
        everything = range(len(self.old.nodes)), range(len(self.new.nodes))
        self._pair_by(_place_and_names, self.nodes, *everything, repeats=True)
        self._pair_by(_place, self.nodes, *everything, repeats=True)
        by_name: list[MatchKey] = [_text, _names]
        by_place: list[MatchKey] = [_upstream, _downstream]
        stages: list[list[MatchKey]] = [
            by_name + by_place if self._names_are_kept() else by_place,
            [_weights_read],
            [*by_name, _operator_and_name, _operator_and_outputs],
            [_operator_and_first_input, _operator_and_first_weight],
            [_name, _outputs],
        ]
        spread = 0
        for keys in stages:
            for key in keys:
                self._pair_by(key, self.nodes, *everything)
            self._spread(list(self.nodes)[spread:], same_operator=True)
            spread = len(self.nodes)
        self._spread(list(self.nodes), same_operator=False)

    def _split_off_replacements(self) -> Pairs:
        placed, self.nodes, replacements = self.nodes, Pairs(), Pairs()
        for old, new in placed.items():
            (self.nodes if self._is_alike(old, new) else replacements).add(old, new)
        return replacements

    def _is_alike(self, old: int, new: int) -> bool:
        return self.old.nodes[old].operator == self.new.nodes[new].operator

    def _names_are_kept(self) -> bool:
        """Where most names differ, as between two exports, those that agree do so by chance."""
        old, new = ({_names(f, n) for n in range(len(f.nodes))} for f in (self.old, self.new))
        return 2 * len(old & new) > min(len(old), len(new))

    def _spread(self, pending: list[int], *, same_operator: bool) -> None:
        """Pair the unpaired neighbours of paired nodes, and then theirs."""
        if len(self.nodes) == min(len(self.old.nodes), len(self.new.nodes)):
            return
        for node in pending:  # grows while it is read
            for old, new in self._neighbours(node, self.nodes[node]):
                if (not same_operator or self._is_alike(old, new)) and self.nodes.add(old, new):
                    pending.append(old)

    def _neighbours(self, old: int, new: int) -> Iterator[tuple[int, int]]:
        for before, after in zip(self.old.reads[old], self.new.reads[new], strict=False):
            made_before, made_after = self.old.producer(before), self.new.producer(after)
            if made_before is not None and made_after is not None:
                yield made_before, made_after
        outputs = zip(self.old.nodes[old].outputs, self.new.nodes[new].outputs, strict=False)
        for before, after in outputs:
            if before is not None and after is not None:
                olds = [use for use in self.old.readers[before] if use[0] not in self.nodes]
                news = [use for use in self.new.readers[after] if use[0] not in self.nodes.taken]
                if len(olds) == len(news):
                    yield from ((a, b) for (a, i), (b, j) in zip(olds, news, strict=True) if i == j)

    def _pair_graphs(self) -> None:
        everything = range(len(self.old.graphs)), range(len(self.new.graphs))
        self._pair_by(_function_name, self.graphs, *everything, repeats=True)
        for old, new in self.nodes.items():
            for attribute, graph in self.old.nodes[old].subgraphs.items():
                self.graphs.add(graph, self.new.nodes[new].subgraphs.get(attribute))

    def _pair_values(self) -> None:
        for old, new in self.nodes.items():
            made = zip(self.old.nodes[old].outputs, self.new.nodes[new].outputs, strict=False)
            for before, after in made:
                self.values.add(before, after)
        for old, new in self.graphs.items():
            fed = zip(self.old.graphs[old].inputs, self.new.graphs[new].inputs, strict=False)
            if old == MAIN_GRAPH:
                self._pair_if_equal(list(fed), _value_name)
            else:
                self._pair_if_equal(list(fed), _kind)  # their callers pass them by position

        slots = [
            (before, after)
            for old, new in self.nodes.items()
            for before, after in zip(self.old.reads[old], self.new.reads[new], strict=False)
            if before is not None and after is not None and before not in self.values
        ]
        everything = range(len(self.old.values)), range(len(self.new.values))
        for key in (_name_and_content, _content, _value_name):
            self._pair_if_equal(slots, key)
        self._pair_by(_name_and_content, self.values, *everything, repeats=True)
        self._pair_if_equal(slots, _kind)
        for key in (_value_name, _content):
            self._pair_by(key, self.values, *everything, repeats=True)

    def _pair_if_equal(self, candidates: Iterable[tuple[int, int]], key: MatchKey) -> None:
        for old, new in candidates:
            if (shared := key(self.old, old)) is not None and shared == key(self.new, new):
                self.values.add(old, new)

    def _pair_by(
        self, key: MatchKey, pairs: Pairs, olds: range, news: range, *, repeats: bool = False
    ) -> None:
        """Pair the unpaired that share a key. Repeated keys pair in order, or not at all."""
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for old in olds:
            if old not in pairs:
                groups[key(self.old, old)][0].append(old)
        for new in news:
            if new not in pairs.taken:
                groups[key(self.new, new)][1].append(new)
        groups.pop(None, None)
        for before, after in groups.values():
            if repeats or len(before) == len(after) == 1:
                for old, new in zip(before, after, strict=False):
                    pairs.add(old, new)


def _upstream(flow: DataFlow, node: int) -> Hashable:
    return flow.upstream[node]


def _downstream(flow: DataFlow, node: int) -> Hashable:
    return flow.downstream[node]


def _place(flow: DataFlow, node: int) -> Hashable:
    return flow.upstream[node], flow.downstream[node]


def _name(flow: DataFlow, node: int) -> Hashable:
    return flow.nodes[node].name or None


def _outputs(flow: DataFlow, node: int) -> Hashable:
    return flow.names(flow.nodes[node].outputs)


def _operator_and_name(flow: DataFlow, node: int) -> Hashable:
    return _name(flow, node) and (flow.nodes[node].operator, _name(flow, node))


def _operator_and_outputs(flow: DataFlow, node: int) -> Hashable:
    return flow.nodes[node].operator, _outputs(flow, node)


def _operator_and_first_input(flow: DataFlow, node: int) -> Hashable:
    first = flow.nodes[node].inputs[:1]
    return (flow.nodes[node].operator, flow.names(first)) if first else None


def _operator_and_first_weight(flow: DataFlow, node: int) -> Hashable:
    """Folding another node into it changes the weight's values, and often not its name."""
    first = [value for value in flow.nodes[node].inputs if flow.digest(value)][:1]
    return (flow.nodes[node].operator, flow.names(first)) if first else None


def _names(flow: DataFlow, node: int) -> Hashable:
    return _name(flow, node), _operator_and_outputs(flow, node)


def _text(flow: DataFlow, node: int) -> Hashable:
    written = flow.nodes[node]
    graph = flow.graphs[written.graph].label
    return graph, _names(flow, node), flow.names(written.inputs), repr(written.attributes)


def _place_and_names(flow: DataFlow, node: int) -> Hashable:
    return _place(flow, node), _names(flow, node)


def _weights_read(flow: DataFlow, node: int) -> Hashable:
    digests = tuple(map(flow.digest, flow.reads[node]))
    return (flow.nodes[node].operator, digests) if any(digests) else None


def _function_name(flow: DataFlow, graph: int) -> Hashable:
    """The main graph counts as the function with no name."""
    return flow.graphs[graph].label if flow.graphs[graph].owner is None else None


def _kind(flow: DataFlow, value: int) -> Hashable:
    """None for what a node computes, which is paired through that node alone."""
    found = flow.values[value]
    if found.weight is not None:
        return "weight"  # a Constant can become an initializer
    return None if found.kind == "node_output" else found.kind


def _value_name(flow: DataFlow, value: int) -> Hashable:
    return _kind(flow, value) and (_kind(flow, value), flow.values[value].name)


def _content(flow: DataFlow, value: int) -> Hashable:
    return _kind(flow, value) and (flow.values[value].type_text, flow.digest(value))


def _name_and_content(flow: DataFlow, value: int) -> Hashable:
    return _kind(flow, value) and (_value_name(flow, value), _content(flow, value))
