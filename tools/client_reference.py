"""Write docs/client.md from the client's source. Usage: python -m tools.client_reference"""

import ast
import inspect
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

from pydantic import BaseModel

from onnxgate.client import Client
from onnxgate.domain.jobs import JobView
from onnxgate.domain.reports import CheckResult, ReportView
from onnxgate.domain.versions import VersionView

PAGE = Path(__file__).resolve().parents[1] / "docs" / "client.md"
MAX_SIGNATURE_WIDTH = 100
INTRODUCTION = """\
# Python client reference

<!-- Written by `python -m tools.client_reference` from service/onnxgate/client/methods. -->

Every method of `onnxgate.Client`, and its main results. For a guide, see
[CLI and Python client](cli.md).

```python
from onnxgate import Client, Problem

with Client() as client:
    job = client.push("ocr", "model.onnx", goldens="generate")
    print(job.version, job.verdict)
    try:
        client.publish("ocr", job.version, "production")
    except Problem as problem:
        print(problem.detail)
    path = client.fetch("ocr", "production")
```
"""
TYPE_NAMES = """\
In the signatures, `AnyPath` is a `str` or a path, `Ref` is an `int` or a `str`, and `Steps` is a
list of [edit steps](steps.md) as dictionaries. Results are Pydantic models, with the same fields as
in the [HTTP API](api.md).
"""
PROBLEM = """\
## Errors

`onnxgate.Problem` is the exception for a refused or failed request.

| Attribute | Type | Meaning |
|---|---|---|
| `code` | `str` | A stable name to test in your code, such as `publication_refused` |
| `detail` | `str` | The message for people. Its wording may change |
| `status` | `int` | The HTTP status. It is 503 if the registry cannot be reached |
| `reasons` | `list[Reason]` | Each cause, with its own `code` and `detail`. It may be empty |
"""

#: The meaning of each field and property, in the order of the page.
RESULTS: dict[type[BaseModel], dict[str, str]] = {
    JobView: {
        "id": "The id for `job`, `wait` and `cancel`",
        "kind": "What the job does. A push is an `upload`",
        "state": "`done` means that the work ran, whatever its verdict",
        "ended": "Whether it is no longer queued or running",
        "model": "The model's name",
        "source_version": "The version that it uploaded or started from",
        "version": "Its last version: the edited one, if it made an edit",
        "verdict": "The gate's verdict on `version`",
        "publication": "If it was asked to publish: the `alias`, the `state` (`published`, "
        "`awaiting_approval` or `refused`) and the `reasons`",
        "error": "Why it failed, as `code` and `detail`",
        "pool": "The pool of workers that runs it",
        "progress": "Its current stage, or why it cannot start",
        "result": "Other results, under `left_out`, `goldens`, `dry_run`, `report`, `export` or "
        "`explanation`",
        "attempts": "How many times a worker started it",
        "author": "Who submitted it",
        "created_at": "When it was submitted",
        "started_at": "When a worker started it",
        "finished_at": "When it ended",
    },
    VersionView: {
        "model": "The model's name",
        "version": "Its number",
        "status": "Its newest report's verdict, unless it is being checked, stale or withdrawn",
        "aliases": "The aliases that serve it",
        "inputs": "Each input's `name`, `dtype` and `shape`",
        "outputs": "Each output's `name`, `dtype` and `shape`",
        "optional_inputs": "Inputs that have an initializer as their default",
        "files": "Each file's `path`, `size` and `sha256`",
        "companions": "The paths of the files that belong to no graph",
        "graphs": "If it has several: each one's `name`, `path`, `inputs` and `outputs`",
        "graph_paths": "The path of each graph's file",
        "size": "The total size of its files, in bytes",
        "digest": "One digest of all its files",
        "summary": "Its `ir_version`, `producer`, `opsets`, `operators` and `parameters`",
        "parent": "The version that it was edited from",
        "steps": "The edit steps that made it",
        "steps_in_words": "Those steps as text",
        "notes": "What the steps did beyond their parameters",
        "description": "Its description",
        "tags": "Its tags",
        "metrics": "Metrics that a policy's `min_metrics` can test",
        "withdrawal_reason": "Why it was withdrawn",
        "blocked": "Whether a withdrawal or a rejection applies to it, or to what it comes from",
        "last_verdict": "The verdict of its newest report, even if that is stale",
        "display_status": "`blocked` if that is set, and otherwise `status`",
        "is_served_unfit": "Whether an alias serves it, though it failed or is blocked",
        "warnings": "What else speaks against serving it, each as `code` and `detail`",
        "author": "Who created it",
        "created_at": "When it was created",
    },
    ReportView: {
        "id": "The report's number",
        "model": "The model's name",
        "version": "The version that was checked",
        "digest": "That version's digest",
        "verdict": "`None` until every check service has answered",
        "checks": "The result of each check",
        "stale": "Whether its goldens, policy, baselines, metrics or reference have changed since",
        "golden_revision": "The goldens that it used",
        "policy_revision": "The policy that it used",
        "baselines": "The published versions that it compared with, by alias",
        "baseline_alias": "The alias that it chose for rules with no `against`",
        "metrics": "The version's metrics, if a check read them",
        "references": "By graph, the SHA-256 of the training framework's outputs that it used",
        "runtime": "The environment in which the checks ran",
        "created_at": "When it was created",
    },
    CheckResult: {
        "name": "The check's name, such as `regression`",
        "outcome": "`fail` and `error` block publishing",
        "message": "What it found, for people",
        "details": "What it found, as data",
        "graph": "The graph that it is about, if the version has several",
    },
}


def render() -> str:
    subjects = _methods_by_subject()
    lines = [INTRODUCTION, inspect.getdoc(Client) or "", "", TYPE_NAMES]
    lines += ["| Subject | Methods |", "|---|---|"]
    for subject, methods in subjects.items():
        links = (f"[`{_name(method)}`](#{_name(method).lower()})" for method in methods)
        lines.append(f"| {subject} | {', '.join(links)} |")
    for subject, methods in subjects.items():
        # "Jobs" alone would take the anchor of the method `jobs`.
        lines += ["", f"## {subject} methods"]
        for method in methods:
            lines += ["", f"### `{_name(method)}`", "", "```python", _signature(method), "```"]
            lines += ["", ast.get_docstring(method) or ""]
    lines += ["", "## Results"]
    for result, meanings in RESULTS.items():
        lines += _result_section(result, meanings)
    return "\n".join([*lines, "", PROBLEM])


def _methods_by_subject() -> dict[str, list[ast.FunctionDef]]:
    """The public methods of each base of the class."""
    return {
        subject.__name__.removesuffix("Methods"): [
            node
            for node in ast.parse(inspect.getsource(subject)).body[0].body
            if isinstance(node, ast.FunctionDef)
            and not _name(node).startswith("_")
            and not node.decorator_list  # a property
        ]
        for subject in reversed(Client.__mro__[1:-1])
    }


def _name(method: ast.FunctionDef) -> str:
    return "Client" if method.name == "__init__" else method.name


def _signature(method: ast.FunctionDef) -> str:
    """Types as the source names them, and defaults as their values."""
    parameters = inspect.signature(getattr(Client, method.name)).parameters

    def declare(argument: ast.arg) -> str:
        default = parameters[argument.arg].default
        value = "" if default is inspect.Parameter.empty else f" = {default!r}".replace("'", '"')
        return f"{argument.arg}: {_annotation(argument.annotation)}{value}"

    items = [declare(argument) for argument in method.args.args[1:]]
    if method.args.kwonlyargs:
        items += ["*", *map(declare, method.args.kwonlyargs)]
    result = "" if method.name == "__init__" else f" -> {_annotation(method.returns)}"
    one_line = f"{_name(method)}({', '.join(items)}){result}"
    if len(one_line) <= MAX_SIGNATURE_WIDTH:
        return one_line
    return "\n".join([f"{_name(method)}(", *(f"    {item}," for item in items), f"){result}"])


def _annotation(node: ast.expr | None) -> str:
    assert node is not None
    return ast.unparse(node).strip("'")


def _result_section(result: type[BaseModel], meanings: Mapping[str, str]) -> Iterator[str]:
    types: dict[str, object] = {name: f.annotation for name, f in result.model_fields.items()}
    for name, member in vars(result).items():
        if isinstance(member, property) and member.fget:
            types[name] = inspect.signature(member.fget).return_annotation
    if differing := types.keys() ^ meanings.keys():
        raise ValueError(f"RESULTS and {result.__name__} differ in {sorted(differing)}.")
    yield from ("", f"### `{result.__name__}`", "", "| Field | Type | Meaning |", "|---|---|---|")
    for name, meaning in meanings.items():
        yield f"| `{name}` | {_field_type(types[name])} | {meaning} |"


def _field_type(annotation: object) -> str:
    if get_origin(annotation) is Literal:
        return ", ".join(f'`"{choice}"`' for choice in get_args(annotation))
    if get_origin(annotation) in (Union, UnionType):
        return " or ".join(map(_field_type, get_args(annotation)))
    text = "None" if annotation is NoneType else inspect.formatannotation(annotation)
    return "`" + re.sub(r"\w+\.", "", text).replace("|", r"\|") + "`"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
