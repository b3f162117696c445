"""Print moves of aliases, warnings about versions, and what `sync` did with each model."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from onnxgate.cli.output.console import print_json, print_line, print_stderr
from onnxgate.domain.errors import Problem, Reason

if TYPE_CHECKING:
    from onnxgate.client.publishing.sync import Synced
    from onnxgate.domain.publishing import AliasMoveView
    from onnxgate.domain.versions import VersionView

_UNSAFE_STATUSES = {
    "failed": "failed the gate",
    "error": "could not be checked",
    "checking": "is still being checked",
    "stale": "has no current report",
}


def move_in_words(model: str, move: "AliasMoveView") -> str:
    if move.unpublished:
        return f"Unpublished: {model}@{move.alias} serves nothing. It was version {move.version}."
    return f"Rolled back: {model}@{move.alias} is version {move.version}."


def print_warnings(warnings: Iterable[Reason]) -> None:
    for warning in warnings:
        print_stderr(f"Warning: {warning.detail}")


def warn_if_unsafe(version: "VersionView") -> None:
    """For a download, which takes any version."""
    state = _UNSAFE_STATUSES.get(version.status)
    if state and (version.status == "failed" or not version.aliases):
        print_stderr(
            f"Warning: {version.model}:{version.version} {state}. To get a version that is safe "
            f"to serve, name an alias, as in {version.model}@production."
        )
    print_warnings(version.warnings)


def print_sync_results(results: Mapping[str, "Synced | Problem"], as_json: bool) -> None:
    if as_json:
        items = [_as_json(name, result) for name, result in results.items()]
        print_json({"items": items, "next_cursor": None})
    else:
        for name, result in results.items():
            _print_sentence(name, result)


def print_sync_update(name: str, result: "Synced | Problem", as_json: bool) -> None:
    """Print one line of `sync --watch` at once. With `as_json`, the output is JSON Lines."""
    if as_json:
        print(json.dumps(_as_json(name, result)))
    else:
        _print_sentence(name, result)
    sys.stdout.flush()


def _as_json(name: str, result: "Synced | Problem") -> dict[str, object]:
    if isinstance(result, Problem):
        return {"name": name, "error": {"code": result.code, "detail": result.detail}}
    return {"name": name, **result.model_dump(mode="json"), "error": None}


def _print_sentence(name: str, result: "Synced | Problem") -> None:
    if isinstance(result, Problem):
        print_stderr(f"Error: {name} stays as it is. {result.detail}")
    else:
        verb = "now serves" if result.changed else "serves"
        for path in result.graphs.values() or [result.path]:
            print_line(f"{path} {verb} {result.model}:{result.version}.")
