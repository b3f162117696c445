"""Print what `sync` did with each model."""

import json
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from onnxgate.cli.output.console import print_json, print_line, print_stderr
from onnxgate.domain.errors import Problem

if TYPE_CHECKING:
    from onnxgate.client.publishing.sync import Synced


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
