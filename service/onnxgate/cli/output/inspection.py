"""Print a model's structure, a diff and what an edit would make."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from onnxgate.cli.output.catalog import print_checks
from onnxgate.cli.output.console import print_line, print_table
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
_MAX_METADATA_CHARACTERS = 100
_EDIT_VERDICTS = {
    "passed": "The result passes its checks.",
    "failed": "The result fails its checks.",
    "error": "The result could not be checked.",
}


def print_inspection(inspection: Inspection, lists: Sequence[str]) -> None:
    print_table(None, _facts(inspection))
    optional = [(port.name, f"{port}, optional") for port in inspection.optional_inputs]
    _print_section("Inputs", [*((port.name, port) for port in inspection.inputs), *optional])
    _print_section("Outputs", [(port.name, port) for port in inspection.outputs])
    _print_section(
        "Metadata", [(key, _truncated(value)) for key, value in inspection.metadata.items()]
    )
    _print_section(
        "Operators", [(name, f"{count:,}") for name, count in inspection.operators.items()]
    )
    rows: dict[str, Any] = {"nodes": _node_row, "values": _value_row, "initializers": _weight_row}
    for name in lists:
        listing: Listing[Any] = getattr(inspection, name)
        print_line()
        print_line(f"{name.capitalize()} ({len(listing.items):,} of {listing.total:,})")
        _print_lines(map(rows[name], listing.items))
    _print_section("Advice", [(item.message,) for item in inspection.advice])
    if inspection.target:
        _print_section("Target", [(inspection.target.outcome, inspection.target.message)])


def print_diff(diff: Diff, limit: int = SHOWN_CHANGES) -> None:
    print_line(diff.summary)
    for part, changes in diff.parts():
        print_line()
        print_line(part.capitalize())
        _print_lines(map(str, changes[:limit]))
        if more := len(changes[limit:]) + diff.omitted.get(part, 0):
            print_line(f"  and {more:,} more")
    if diff.files:
        print_line()
        print_line("Files")
    for file in diff.files:
        _print_lines([str(file), *(f"  {line}" for line in file.lines)])
    if diff.breaking_changes:
        print_line()
        print_line("Existing callers would break")
        _print_lines(diff.breaking_changes)


def print_edit(edit: DryRun, last_sentence: str) -> None:
    """Print what the steps changed, and the checks of the result."""
    if edit.changed and edit.diff:
        print_diff(edit.diff)
    else:
        print_line("The steps change nothing.")
    _print_section("Notes", [(note,) for note in edit.notes])
    if edit.checks:
        print_line()
        print_line("Checks")
        print_checks(edit.checks)
    sentences = [_EDIT_VERDICTS.get(edit.verdict, f"It is {edit.verdict}.")] if edit.verdict else []
    if any((check.name, check.outcome) == ("equivalence", "skip") for check in edit.checks):
        sentences.append("It could not be compared with the original.")
    print_line()
    print_line(" ".join([*sentences, last_sentence]))


def _facts(inspection: Inspection) -> Iterator[tuple[str, object]]:
    yield "IR version", inspection.ir_version
    yield "Producer", inspection.producer or "not stated"
    yield (
        "Opsets",
        ", ".join(f"{domain} {version}" for domain, version in inspection.opsets.items()),
    )
    yield "Nodes", f"{sum(inspection.operators.values()):,}"
    yield "Parameters", f"{inspection.parameters:,} ({byte_size(inspection.weight_bytes)})"
    if inspection.functions:
        yield "Functions", ", ".join(inspection.functions)
    if inspection.inference_error:
        yield (
            "Shapes",
            f"only those declared, because inference fails: {inspection.inference_error}",
        )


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


def _truncated(text: str) -> str:
    if len(text) <= _MAX_METADATA_CHARACTERS:
        return text
    return f"{text[:_MAX_METADATA_CHARACTERS]}… ({len(text):,} characters)"


def _print_section(title: str, rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print_line()
        print_line(title)
        print_table(None, rows, indent=2)


def _print_lines(lines: Iterable[str]) -> None:
    """One item per line, not a table: these lists can be long, and people search them."""
    for line in lines:
        print_line(f"  {line}")
