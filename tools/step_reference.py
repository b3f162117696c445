"""Write docs/steps.md from the steps' schemas. Usage: python -m tools.step_reference"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from onnxgate.domain.steps import BaseStep, Effect, Step
from onnxgate.domain.steps.literals import NewNode, TensorLiteral

PAGE = Path(__file__).resolve().parents[1] / "docs" / "steps.md"
KINDS: tuple[type[BaseStep], ...] = get_args(get_args(Step)[0])
EFFECTS = {
    Effect.EXACT: "bit for bit",
    Effect.CLOSE: "within tolerance",
    Effect.CHANGES: "may change",
}
PARTS = {"NewNode": "Node", "TensorLiteral": "Tensor"}
INTRODUCTION = """\
# Edit steps

<!-- Written by `python -m tools.step_reference` from service/onnxgate/domain/steps. -->

Every step that a recipe can contain. [Editing](editing.md) explains recipes and their proofs.
"""

Schema = dict[str, Any]


def schemas() -> dict[str, Schema]:
    """Each step's JSON Schema, by its `op`."""
    found = (kind.model_json_schema() for kind in KINDS)
    return {schema["properties"]["op"]["const"]: schema for schema in found}


def render() -> str:
    lines = [INTRODUCTION, "| Step | Outputs | What it does |", "|---|---|---|"]
    for kind, (op, schema) in zip(KINDS, schemas().items(), strict=True):
        summary = _one_line(schema["description"].split("\n\n")[0])
        lines.append(f"| [`{op}`](#{op}) | {EFFECTS[kind.effect]} | {summary} |")
    for op, schema in schemas().items():
        lines += _section(f"`{op}`", schema)
    for part in (NewNode, TensorLiteral):
        lines += _section(PARTS[part.__name__], part.model_json_schema())
    return "\n".join(lines) + "\n"


def _section(title: str, schema: Schema) -> Iterator[str]:
    yield from ("", f"## {title}", "", schema["description"])
    fields = {name: field for name, field in schema["properties"].items() if name != "op"}
    if fields:
        yield from ("", "| Parameter | Type | Default | Meaning |", "|---|---|---|---|")
    for name in sorted(fields, key=lambda name: "default" in fields[name]):
        field = fields[name]
        default = f"`{json.dumps(field['default'])}`" if "default" in field else "required"
        yield f"| `{name}` | {_type(field)} | {default} | {_one_line(field['description'])} |"


def _type(field: Schema, *, nested: bool = False) -> str:
    if reference := field.get("$ref"):
        title = PARTS[reference.rpartition("/")[2]]
        return f"[{title.lower()}](#{title.lower()})"
    choices = [f"`{choice}`" for choice in field.get("enum", ())]
    if choices := choices or [_type(choice) for choice in field.get("anyOf", ())]:
        return f"({' or '.join(choices)})" if nested else " or ".join(choices)
    match field.get("type"):
        case "array":
            return f"list of {_type(field['items'], nested=True)}"
        case "object":
            (values,) = field.get(
                "patternProperties", {"": field.get("additionalProperties")}
            ).values()
            return f"map to {_type(values if isinstance(values, dict) else {}, nested=True)}"
        case None:
            return "value or list"
        case plain:
            return str(plain)


def _one_line(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
