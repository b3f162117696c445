"""What breaks callers. Publishing, rollbacks, diffs and pages all use this one rule."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from onnxgate.domain.companions import changed_companions
from onnxgate.domain.contract import Contract
from onnxgate.domain.files import GRAPH_FILE, FileView
from onnxgate.domain.lineage import LineageEntry, Pairing, pair_versions
from onnxgate.domain.lookup_tables import table_breaks
from onnxgate.domain.parts import GraphSummary
from onnxgate.domain.policy import Policy
from onnxgate.domain.signature import Signature, signature_breaks

#: Before this, all weights had to be listed as inputs, though no caller sent them.
_FIRST_IR_WITH_OPTIONAL_INPUTS = 4


@dataclass(frozen=True)
class GraphInterface:
    signature: Signature
    summary: GraphSummary
    lineage: Sequence[LineageEntry] = ()
    """The graph, then its ancestors. A local file has none."""
    path: str = GRAPH_FILE


@dataclass(frozen=True)
class Interface:
    """All that the callers of a version depend on."""

    graphs: Mapping[str, GraphInterface]
    companions: Sequence[FileView]


def breaking_changes(served: Interface, candidate: Interface, policy: Policy) -> Iterator[str]:
    """Yield each reason why callers of `served` could not call `candidate`."""
    for name, old in served.graphs.items():
        if (new := candidate.graphs.get(name)) is None:
            yield f"graph `{name}` is removed"
            continue
        if new.path != old.path:
            yield f"graph `{name}` moves from `{old.path}` to `{new.path}`"
        where = f"in graph `{name}`, " if len(served.graphs) > 1 else ""
        contract = policy.for_graph(name).contract or Contract()
        changes = graph_breaks(old, new, pair_versions(old.lineage, new.lineage), contract.metadata)
        yield from (where + change for change in changes)
    may_change = policy.contract.may_change if policy.contract else ()
    yield from changed_companions(served.companions, candidate.companions, may_change)


def graph_breaks(
    served: GraphInterface,
    candidate: GraphInterface,
    pairing: Pairing,
    metadata: Sequence[str] = (),
) -> Iterator[str]:
    """The same for one graph. `pairing` says what each of its tensors is now called."""
    used = used_signature(served.signature, served.summary)
    yield from signature_breaks(used, candidate.signature)
    yield from _swapped_names(pairing, candidate.signature)
    if served.summary.tables and candidate.summary.tables:
        yield from table_breaks(served.summary.tables, candidate.summary.tables, metadata)


def used_signature(signature: Signature, summary: GraphSummary) -> Signature:
    """The inputs and outputs that callers can use."""
    if summary.ir_version < _FIRST_IR_WITH_OPTIONAL_INPUTS:
        return signature.model_copy(update={"optional_inputs": []})
    return signature


def _swapped_names(pairing: Pairing, candidate: Signature) -> Iterator[str]:
    """Yield each name that both versions have, and that has moved to another tensor."""
    for side, names, ports in (
        ("input", pairing.inputs, candidate.inputs + candidate.optional_inputs),
        ("output", pairing.outputs, candidate.outputs),
    ):
        present = {port.name for port in ports}
        moved = ((old, new) for old, new in names.items() if old != new and old in present)
        yield from (f"{side} `{old}` is now called `{new}`" for old, new in moved)
