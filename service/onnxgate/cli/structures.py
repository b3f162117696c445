"""Print a model's structure, a diff and what an edit would make."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from onnxgate.cli.outcomes import show_checks
from onnxgate.cli.output import say, table
from onnxgate.domain.errors import byte_size
from onnxgate.domain.inspection.changes import Diff
from onnxgate.domain.inspection.findings import DryRun, Inspection
from onnxgate.domain.inspection.listing import (
    InitializerView,
    Listing,
    NodeView,
    ValueView,
    attribute_text,
)
from onnxgate.domain.signature import Port

SHOWN_CHANGES = 20
_LONGEST_ENTRY = 100


def show_inspection(found: Inspection, lists: Sequence[str]) -> None:
    table(None, _facts(found))
    optional = [(port.name, f"{port}, optional") for port in found.optional_inputs]
    _section("Inputs", [*((port.name, port) for port in found.inputs), *optional])
    _section("Outputs", [(port.name, port) for port in found.outputs])
    _section("Metadata", [(key, _abridged(value)) for key, value in found.metadata.items()])
    _section("Operators", [(name, f"{count:,}") for name, count in found.operators.items()])
    rows: dict[str, Any] = {"nodes": _node_row, "values": _value_row, "initializers": _weight_row}
    for name in lists:
        listing: Listing[Any] = getattr(found, name)
        say()
        say(f"{name.capitalize()} ({len(listing.items):,} of {listing.total:,})")
        _lines(map(rows[name], listing.items))
    _section("Advice", [(item.message,) for item in found.advice])
    if found.target:
        _section("Target", [(found.target.outcome, found.target.message)])


def show_diff(diff: Diff, limit: int = SHOWN_CHANGES) -> None:
    say(diff.summary)
    for part, changes in diff.parts():
        say()
        say(part.capitalize())
        _lines(map(str, changes[:limit]))
        if more := len(changes[limit:]) + diff.omitted.get(part, 0):
            say(f"  and {more:,} more")
    if diff.breaking_changes:
        say()
        say("Existing callers would break")
        _lines(diff.breaking_changes)


def show_edit(edit: DryRun) -> None:
    """What the steps changed, and how the result was judged."""
    if edit.changed and edit.diff:
        show_diff(edit.diff)
    else:
        say("The steps change nothing.")
    _section("Notes", [(note,) for note in edit.notes])
    if edit.checks:
        say()
        say("Checks")
        show_checks(edit.checks)
    say()


def _facts(found: Inspection) -> Iterator[tuple[str, object]]:
    yield "IR version", found.ir_version
    yield "Producer", found.producer or "not stated"
    yield "Opsets", ", ".join(f"{domain} {version}" for domain, version in found.opsets.items())
    yield "Nodes", f"{sum(found.operators.values()):,}"
    yield "Parameters", f"{found.parameters:,} ({byte_size(found.weight_bytes)})"
    if found.functions:
        yield "Functions", ", ".join(found.functions)
    if found.inference_error:
        yield "Shapes", f"only those declared, because inference fails: {found.inference_error}"


def _node_row(node: NodeView) -> str:
    operator = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    arguments = [port.name if port else "-" for port in node.inputs]
    arguments += [f"{name}={attribute_text(value)}" for name, value in node.attributes.items()]
    outputs = ", ".join(_typed(port) if port else "-" for port in node.outputs)
    name = f"{node.name}: " if node.name else ""
    return f"{name}{operator}({', '.join(arguments)}) → {outputs}{_within(node.graph)}"


def _value_row(value: ValueView) -> str:
    producer = value.producer
    source = f"from {producer.op_type} {producer.name}" if producer else value.kind
    uses = [f"{node.op_type} {node.name}" for node in value.consumers]
    if more := value.consumer_count - len(value.consumers):
        uses.append(f"{more:,} more")
    if value.is_output:
        uses.append("the outputs")
    return f"{_typed(value)}{_within(value.graph)}, {source}, to {', '.join(uses) or 'nothing'}"


def _weight_row(weight: InitializerView) -> str:
    storage = weight.storage.replace("_", " ")
    facts = f"{byte_size(weight.size)}, {storage}, #{weight.digest[:12]}"
    return f"{_typed(weight)}{_within(weight.graph)}, {facts}"


def _typed(port: Port) -> str:
    return port.name if port.dtype == "undefined" else f"{port.name} {port}"


def _within(graph: str) -> str:
    return f" in {graph}" if graph else ""


def _abridged(text: str) -> str:
    if len(text) <= _LONGEST_ENTRY:
        return text
    return f"{text[:_LONGEST_ENTRY]}… ({len(text):,} characters)"


def _section(title: str, rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say()
        say(title)
        table(None, rows, indent=2)


def _lines(lines: Iterable[str]) -> None:
    """One thing a line and no table: these lists can be long, and get searched."""
    for line in lines:
        say(f"  {line}")
