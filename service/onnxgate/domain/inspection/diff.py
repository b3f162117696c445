"""Compare two structures."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

from onnxgate.domain.inspection.changes import (
    DEFAULT_LIMIT,
    Change,
    Diff,
    Part,
    counts_of,
    summary_of,
)
from onnxgate.domain.inspection.dataflow import DataFlow
from onnxgate.domain.inspection.listing import attribute_text
from onnxgate.domain.inspection.matching import Matching, Pairs
from onnxgate.domain.inspection.structure import MAIN_GRAPH, Node, Overview, Structure, Value
from onnxgate.domain.interface import GraphInterface, graph_breaks
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.signature import Port

_MAX_TEXT_LENGTH = 200
_ABSENT = "none"


def compare(old: Structure, new: Structure, limit: int = DEFAULT_LIMIT) -> Diff:
    """Every difference from `old` to `new`, with at most `limit` of each part listed."""
    pairs = Matching(old, new)
    before, after = old.overview, new.overview
    nodes = [list(_node_changes(pairs, *pair)) for pair in _in_order(pairs.nodes)]
    weights = [
        list(_weight_changes(old.values[a], new.values[b]))
        for a, b in _in_order(pairs.values)
        if _is_weight(pairs.old, a) and _is_weight(pairs.new, b)
    ]
    changes: dict[Part, list[Change]] = {
        "inputs": list(_input_changes(pairs)),
        "outputs": list(_output_changes(pairs)),
        "model": [
            *_entry_changes(_model_properties(before), _model_properties(after)),
            *_layout_changes(pairs),
        ],
        "opsets": list(_entry_changes(before.opsets, after.opsets)),
        "metadata": list(_entry_changes(before.metadata, after.metadata)),
        "nodes": [*_unmatched_nodes(pairs), *(change for found in nodes for change in found)],
        "values": list(_value_renames(pairs)),
        "weights": [*_unmatched_weights(pairs), *(change for found in weights for change in found)],
    }
    fields: dict[str, Any] = {
        # Renames last, so that a limit drops them before anything that alters the results.
        part: sorted(found, key=lambda change: change.kind == "renamed")[:limit]
        for part, found in changes.items()
    }
    counts = {part: counts_of(found) for part, found in changes.items() if found}
    return Diff(
        **fields,
        summary=summary_of(counts),
        counts=counts,
        identical=not any(changes.values()),
        breaking_changes=list(
            graph_breaks(
                GraphInterface(before, before.model_copy(update={"tables": old.tables})),
                GraphInterface(after, after.model_copy(update={"tables": new.tables})),
                Pairing(inputs=_renames(changes["inputs"]), outputs=_renames(changes["outputs"])),
            )
        ),
        omitted={part: len(found) - limit for part, found in changes.items() if len(found) > limit},
        unchanged_nodes=sum(all(c.kind == "renamed" for c in found) for found in nodes),
        unchanged_weights=sum(all(c.kind == "renamed" for c in found) for found in weights),
    )


def _renames(changes: list[Change]) -> dict[str, str]:
    return {c.before: c.name for c in changes if c.kind == "renamed" and c.before is not None}


def _model_properties(overview: Overview) -> dict[str, object]:
    return {
        "IR version": overview.ir_version,
        "producer": overview.producer,
        "graph name": overview.name,
        "doc": overview.doc,
        "model version": overview.model_version,
        "declared shapes": overview.declared_shapes,
    } | {f"function {name}": "" for name in overview.functions}


def _layout_changes(pairs: Matching) -> Iterator[Change]:
    places: dict[int, list[int]] = {}
    for old, new in _in_order(pairs.nodes):
        places.setdefault(pairs.new.nodes[new].graph, []).append(old)
    if any(order != sorted(order) for order in places.values()):
        yield Change(kind="changed", name="node order")
    for old, new in pairs.graphs.items():
        before, after = pairs.old.graphs[old], pairs.new.graphs[new]
        sides = {
            "inputs": (before.inputs, after.inputs),
            "outputs": (before.outputs, after.outputs),
        }
        for side, (olds, news) in sides.items():
            if old != MAIN_GRAPH and [pairs.values.get(value) for value in olds] != news:
                names = ", ".join(pairs.old.names([*olds])), ", ".join(pairs.new.names([*news]))
                yield _changed(f"graph {after.label}", side, *names)


def _entry_changes(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[Change]:
    for name in {**old, **new}:
        if name not in new:
            yield Change(kind="removed", name=name, before=_truncated(str(old[name])))
        elif name not in old:
            yield Change(kind="added", name=name, after=_truncated(str(new[name])))
        elif old[name] != new[name]:
            yield _changed(name, None, old[name], new[name])


def _input_changes(pairs: Matching) -> Iterator[Change]:
    def side(flow: DataFlow) -> list[tuple[Port, int]]:
        overview = flow.structure.overview
        ports = {port.name: port for port in overview.inputs + overview.optional_inputs}
        return [(ports[flow.values[v].name], v) for v in flow.graphs[MAIN_GRAPH].inputs]

    yield from _port_changes(pairs, side(pairs.old), side(pairs.new), "default")


def _output_changes(pairs: Matching) -> Iterator[Change]:
    def side(flow: DataFlow) -> list[tuple[Port, int]]:
        ports = flow.structure.overview.outputs
        return list(zip(ports, flow.graphs[MAIN_GRAPH].outputs, strict=True))

    yield from _port_changes(pairs, side(pairs.old), side(pairs.new), "source")


def _port_changes(
    pairs: Matching, old: list[tuple[Port, int]], new: list[tuple[Port, int]], origin: str
) -> Iterator[Change]:
    """`origin` is the aspect to report where a port stands for another value than before."""
    keys: list[Callable[[int, Port, int | None], Hashable]] = [
        lambda place, port, value: (place, port.name),
        lambda place, port, value: (value, port.name),
        lambda place, port, value: value,
        lambda place, port, value: port.name,
        lambda place, port, value: (place, str(port)),
    ]
    matched = Pairs()
    for key in keys:
        free = {key(i, *new[i]): i for i in reversed(range(len(new))) if i not in matched.taken}
        for place, (port, value) in enumerate(old):
            matched.add(place, free.get(key(place, port, pairs.values.get(value))))

    for place, (port, _) in enumerate(old):
        if place not in matched:
            yield Change(kind="removed", name=port.name, before=str(port))
    old_ranks = {place: rank for rank, place in enumerate(sorted(matched))}
    for rank, (a, b) in enumerate(_in_order(matched)):
        (before, was), (after, now) = old[a], new[b]
        yield from _renamed(before.name, after.name)
        if str(before) != str(after):
            yield _changed(after.name, "type", before, after)
        if old_ranks[a] != rank and a != b:
            yield _changed(after.name, "position", a, b)
        if pairs.values.get(was) != now:
            yield _changed(after.name, origin, _source(pairs.old, was), _source(pairs.new, now))
    for place, (port, _) in enumerate(new):
        if place not in matched.taken:
            yield Change(kind="added", name=port.name, after=str(port))


def _unmatched_nodes(pairs: Matching) -> Iterator[Change]:
    for index, node in enumerate(pairs.old.nodes):
        if index not in pairs.nodes:
            name = pairs.old.structure.label(node)
            yield Change(kind="removed", name=name, before=_node_text(pairs.old, node))
    for index, node in enumerate(pairs.new.nodes):
        if index not in pairs.nodes.taken:
            name = pairs.new.structure.label(node)
            yield Change(kind="added", name=name, after=_node_text(pairs.new, node))


def _node_changes(pairs: Matching, old: int, new: int) -> Iterator[Change]:
    before, after = pairs.old.nodes[old], pairs.new.nodes[new]
    name = pairs.new.structure.label(after)
    if before.name != after.name:
        yield Change(kind="renamed", name=name, before=before.name, after=after.name)
    if pairs.graphs.get(before.graph) != after.graph:
        labels = pairs.old.graphs[before.graph].label, pairs.new.graphs[after.graph].label
        yield _changed(name, "graph", *(label or "main" for label in labels))
    sides = {"input": (before.inputs, after.inputs), "output": (before.outputs, after.outputs)}
    for side, (olds, news) in sides.items():
        for slot, (was, now) in enumerate(zip_longest(olds, news)):
            if (None if was is None else pairs.values.get(was, -1)) != now:
                yield _changed(name, f"{side} {slot}", *_rewiring(pairs, was, now))
    if not (_holds_weight(before) and _holds_weight(after)):
        yield from _attribute_changes(name, before, after)


def _attribute_changes(name: str, before: Node, after: Node) -> Iterator[Change]:
    old, new = (
        node.attributes | {key: {"type": "graph"} for key in node.subgraphs}
        for node in (before, after)
    )
    for key in {**old, **new}:
        if repr(old.get(key)) != repr(new.get(key)):  # 1 is not 1.0, and 0.0 is not -0.0
            texts = (attribute_text(side.get(key, _ABSENT)) for side in (old, new))
            yield _changed(name, f"attribute {key}", *texts)


def _rewiring(pairs: Matching, was: int | None, now: int | None) -> tuple[str, str]:
    (before,), (after,) = pairs.old.names([was]), pairs.new.names([now])
    if was is None or now is None or before != after:
        return before or _ABSENT, after or _ABSENT
    return f"{before} from {_source(pairs.old, was)}", f"{after} from {_source(pairs.new, now)}"


def _value_renames(pairs: Matching) -> Iterator[Change]:
    """Renames that are not already listed under the interface or the weights."""
    old_ports, new_ports = (
        {*flow.graphs[MAIN_GRAPH].inputs, *flow.graphs[MAIN_GRAPH].outputs}
        for flow in (pairs.old, pairs.new)
    )
    for old, new in _in_order(pairs.values):
        is_port = old in old_ports and new in new_ports
        if not is_port and not (_is_weight(pairs.old, old) and _is_weight(pairs.new, new)):
            yield from _renamed(pairs.old.values[old].name, pairs.new.values[new].name)


def _unmatched_weights(pairs: Matching) -> Iterator[Change]:
    kept = {a: b for a, b in pairs.values.items() if _is_weight(pairs.old, a)}
    kept = {a: b for a, b in kept.items() if _is_weight(pairs.new, b)}
    for index, value in enumerate(pairs.old.values):
        if index not in kept and _is_weight(pairs.old, index):
            yield Change(kind="removed", name=value.name, before=value.type_text)
    taken = set(kept.values())
    for index, value in enumerate(pairs.new.values):
        if index not in taken and _is_weight(pairs.new, index):
            yield Change(kind="added", name=value.name, after=value.type_text)


def _weight_changes(old: Value, new: Value) -> Iterator[Change]:
    assert old.weight is not None
    assert new.weight is not None
    yield from _renamed(old.name, new.name)
    if old.type_text != new.type_text:
        yield _changed(new.name, "type", old.type_text, new.type_text)
    if old.weight.digest != new.weight.digest:
        yield _changed(new.name, "values", old.weight.digest[:12], new.weight.digest[:12])
    if old.weight.storage != new.weight.storage:
        yield _changed(new.name, "storage", old.weight.storage, new.weight.storage)


def _is_weight(flow: DataFlow, index: int) -> bool:
    value = flow.values[index]
    if value.weight is None:
        return False
    return value.producer is None or _holds_weight(flow.nodes[value.producer])


def _holds_weight(node: Node) -> bool:
    """Whether it is a Constant of a tensor too large to show, which is listed as a weight."""
    match node.operator, list(node.attributes.values()):
        case "Constant", [{"type": "tensor"} as tensor]:
            return "values" not in tensor and any(value is not None for value in node.outputs[:1])
    return False


def _source(flow: DataFlow, index: int) -> str:
    value = flow.values[index]
    if value.producer is None:
        return value.kind
    node = flow.nodes[value.producer]
    return f"{node.operator} {node.name}".strip()


def _node_text(flow: DataFlow, node: Node) -> str:
    inputs, outputs = (", ".join(flow.names(side)) for side in (node.inputs, node.outputs))
    graph = flow.graphs[node.graph].label
    return _truncated(f"{node.operator}({inputs}) → {outputs}" + (f" in {graph}" if graph else ""))


def _renamed(old: str, new: str) -> Iterator[Change]:
    if old != new:
        yield Change(kind="renamed", name=new, before=old, after=new)


def _changed(name: str, aspect: str | None, old: object, new: object) -> Change:
    before, after = str(old), str(new)
    # Two long texts are shown from a little before the place where they differ.
    first_difference = next((i for i, (a, b) in enumerate(zip_longest(before, after)) if a != b), 0)
    if first_difference > _MAX_TEXT_LENGTH // 2 and max(len(before), len(after)) > _MAX_TEXT_LENGTH:
        before, after = f"…{before[first_difference - 20 :]}", f"…{after[first_difference - 20 :]}"
    return Change(
        kind="changed", name=name, aspect=aspect, before=_truncated(before), after=_truncated(after)
    )


def _truncated(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}…"


def _in_order(pairs: Pairs) -> list[tuple[int, int]]:
    """In the order of the second model."""
    return sorted(pairs.items(), key=lambda pair: pair[1])
