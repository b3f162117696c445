"""Find the values of a control that a candidate's values should equal.

The diff's matching does the work, on graphs without their Cast and quantization nodes. So lowering
the precision does not hide that two graphs are the same, even if every name has changed.
"""

from collections import defaultdict
from collections.abc import Iterator

from onnxgate.domain.inspection.conversions import WithoutConversions
from onnxgate.domain.inspection.matching import Matching
from onnxgate.domain.inspection.structure import MAIN_GRAPH, Node, Structure
from onnxgate.domain.lineage import Pairing


class Counterparts:
    """Both graphs must be sorted. `names` maps the control's interface to the candidate's."""

    def __init__(self, control: Structure, candidate: Structure, names: Pairing) -> None:
        self._old, self._new = WithoutConversions(control), WithoutConversions(candidate)
        self._matching = Matching(self._old.structure, self._new.structure)
        self.options: dict[str, list[str]] = defaultdict(list)
        """For a candidate's value, the control's that it may stand for. Only a run can choose."""
        self.same_origin: set[str] = set()
        """Values that the same operator computes in both, or that are outputs of both."""
        self.changes: dict[str, list[str]] = defaultdict(list)
        """For a candidate's value, how its node differs from the control's."""
        self.auxiliary = self._new.auxiliary
        """The candidate's values that need no counterpart."""

        for old, new in (*names.inputs.items(), *names.outputs.items()):
            self._pair(self._old.source_of(old), self._new.source_of(new))
        for before, after in self._matching.nodes.items():
            self._pair_around(self._old.structure.nodes[before], self._new.structure.nodes[after])
        self.options |= {new: [old] for old, new in names.outputs.items()}
        self.same_origin.update(names.outputs.values())
        self._find_changes()

    def _pair_around(self, old: Node, new: Node) -> None:
        """Pair the inputs too: a node that was fused or expanded has another producer."""
        if not old.graph == new.graph == MAIN_GRAPH:
            return
        for ours, theirs in ((old.outputs, new.outputs), (old.inputs, new.inputs)):
            for before, after in zip(ours, theirs, strict=False):
                self._pair(before, after)
        self.same_origin.update(self._matching.new.names(new.outputs))

    def _pair(self, old: int | None, new: int | None) -> None:
        if old is None or new is None:
            return
        olds, news = self._old.forms[old], self._new.forms[new]
        converted_alike = list(olds.values())[1:] == list(news.values())[1:]
        for place, name in enumerate(news if olds else ()):
            found = [list(olds)[place]] if converted_alike else olds
            self.options[name] = list(dict.fromkeys([*self.options[name], *found]))

    def _find_changes(self) -> None:
        old, new = self._old.structure, self._new.structure
        pairs = self._matching.nodes | self._matching.replacements
        partners = {after: old.nodes[before] for before, after in pairs.items()}
        for index, node in enumerate(new.nodes):
            label = f"{node.op_type} `{new.label(node)}`"
            if node.graph != MAIN_GRAPH:
                label += f" in `{new.graphs[node.graph].label}`"
            found = self._differences(partners[index], node) if index in partners else ["is new"]
            for difference in found:
                for name in self._outer_values(node):
                    self.changes[name].append(f"{label} {difference}.")

    def _differences(self, old: Node, new: Node) -> Iterator[str]:
        matching = self._matching
        if old.operator != new.operator:
            yield f"replaces {old.op_type} `{self._old.structure.label(old)}`"
            return
        for name in sorted(old.attributes.keys() | new.attributes.keys()):
            if old.attributes.get(name) != new.attributes.get(name) and new.op_type != "Constant":
                yield f"has another `{name}`"
        for before, after in zip(old.inputs, new.inputs, strict=False):
            [name] = matching.new.names([after])
            if matching.new.digest(after):
                if matching.old.digest(before) != matching.new.digest(after):
                    yield f"has other values in its weight `{name}`"
            elif before is not None and (usual := matching.values.get(before)) != after:
                if usual is not None:
                    yield f"reads `{name}`, not `{matching.new.names([usual])[0]}`"
                elif after in matching.values.taken:
                    yield f"reads `{name}`, not the control's `{matching.old.names([before])[0]}`"

    def _outer_values(self, node: Node) -> set[str]:
        """The outputs of the node, or of the main graph's nodes that hold or call it."""
        structure = self._new.structure
        found: set[str] = set()
        pending, seen = [node], set()
        for each in pending:  # grows while it is read
            graph = structure.graphs[each.graph]
            if each.graph == MAIN_GRAPH:
                found.update(self._matching.new.names(each.outputs))
            elif each.graph not in seen and graph.owner is not None:
                pending.append(structure.nodes[graph.owner])
            elif each.graph not in seen:
                pending += [call for call in structure.nodes if call.operator == graph.label]
            seen.add(each.graph)
        return found - {""}
