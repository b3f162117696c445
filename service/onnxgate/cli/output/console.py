"""Print lines, tables and JSON. Users' text is never interpreted as markup or terminal codes."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from pydantic import BaseModel

ViewT = TypeVar("ViewT", bound="BaseModel")
Columns = Mapping[str, Callable[[ViewT], object]]

_STYLES = {
    **dict.fromkeys(("pass", "passed", "done"), "green"),
    **dict.fromkeys(("warn", "stale", "checking", "queued", "running"), "yellow"),
    **dict.fromkeys(("fail", "failed", "error", "withdrawn"), "red"),
    **dict.fromkeys(("skip", "cancelled"), "dim"),
}
_HIDDEN_IF_EMPTY = {"Warnings"}
_UNWRAPPED_WIDTH = 100_000


def printable(text: str) -> str:
    """The text with its control characters escaped."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_line(text: str = "") -> None:
    print(printable(text))


def print_stderr(text: str) -> None:
    sys.stdout.flush()
    print(printable(text), file=sys.stderr)


def print_json(value: "BaseModel | Sequence[BaseModel] | dict[str, Any]") -> None:
    """A list is printed as the API gives it: under `items`."""
    if isinstance(value, Sequence):
        value = {"items": [item.model_dump(mode="json") for item in value], "next_cursor": None}
    print(json.dumps(value if isinstance(value, dict) else value.model_dump(mode="json"), indent=2))


def print_result(view: "BaseModel | dict[str, Any]", sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(view)
    else:
        print_line(sentence)


def print_list(views: Sequence[ViewT], columns: Columns[ViewT], as_json: bool) -> None:
    if as_json:
        print_json(views)
        return
    shown = {
        header: cell
        for header, cell in columns.items()
        if header not in _HIDDEN_IF_EMPTY or any(map(cell, views))
    }
    print_table(list(shown), ([cell(view) for cell in shown.values()] for view in views))


def print_table(
    headers: Sequence[str] | None, rows: Iterable[Sequence[object]], indent: int = 0
) -> None:
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    grid = Table(*headers or (), box=None, pad_edge=False, show_header=bool(headers))
    for row in rows:
        cells = [_cell(value) for value in row]
        grid.add_row(*(Text(cell, style=_STYLES.get(cell, ""), overflow="fold") for cell in cells))
    # In a log, a wrapped sentence could not be searched for.
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH)
    with console.capture() as captured:
        console.print(Padding.indent(grid, indent))
    for line in captured.get().splitlines():
        print(line.rstrip())


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M")
    return "" if value is None else printable(str(value))
