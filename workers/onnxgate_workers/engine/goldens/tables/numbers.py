"""Numbers as spreadsheets write them, with one decimal mark for the whole file."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onnxgate_workers.engine.goldens.raw import bad_goldens
from onnxgate_workers.engine.goldens.tables.table import Table, first_true, is_text, to_numpy
from onnxgate_workers.engine.values import Array

_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: rf"^[-+]?((([0-9]+|[1-9][0-9]{{0,2}}([{other} '][0-9]{{3}})+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)$"
    for mark, other in _OTHER_MARK.items()
}
_ANY_NUMBER = "|".join(_NUMBER.values())
_SPELLINGS = {"\u2212": "-", "\u2019": "'", r"^\s+|\s+$": "", "^true$": "1", "^false$": "0"}


def looks_numeric(cell: str) -> bool:
    cell = unicodedata.normalize("NFKC", cell).lower()
    for pattern, replacement in _SPELLINGS.items():
        cell = re.sub(pattern, replacement, cell)
    return re.match(_ANY_NUMBER, cell) is not None


def count_numbers(cells: pa.Array) -> int:
    if _is_plain(cells):
        return len(cells) - int(cells.null_count)
    if not is_text(cells):
        return 0
    return int(pc.match_substring_regex(_respelled(cells), _ANY_NUMBER).true_count)


def read_numbers(
    table: Table, columns: Collection[int], exact: Collection[int]
) -> dict[int, Array]:
    """Each column as floats, with NaN in empty cells. Those in `exact` as integers, if they are."""
    plain = {column: table.cells(column) for column in sorted(columns)}
    if others := [c for c, cells in plain.items() if not is_text(cells) and not _is_plain(cells)]:
        raise _no_number(table, others[0], 0)
    # Beside semicolons, `1.234` may be a thousand.
    if table.separator == ";" or not all(map(_is_plain, plain.values())):
        written = {column: _respelled(cells) for column, cells in plain.items() if is_text(cells)}
        mark = _decimal_mark(table, written)
        for column, cells in written.items():
            ungrouped = pc.replace_substring_regex(cells, f"[{_OTHER_MARK[mark]} ']", "")
            plain[column] = pc.replace_substring(ungrouped, mark, ".")
    return {c: _values(table, c, cells, is_exact=c in exact) for c, cells in plain.items()}


def _values(table: Table, column: int, cells: pa.Array, *, is_exact: bool) -> Array:
    for kind in (pa.int64(), pa.uint64()) if is_exact else ():
        whole = pc.replace_substring_regex(cells, r"^\+|\.0*$", "") if is_text(cells) else cells
        with suppress(pa.ArrowInvalid):
            return to_numpy(whole.cast(kind))
    values = to_numpy(cells.cast(pa.float64(), safe=False), np.nan)
    if is_text(cells) and (infinite := np.isinf(values)).any():
        overflowed = infinite & ~to_numpy(pc.match_substring_regex(cells, "(?i)inf"))
        if overflowed.any():
            raise _no_number(table, column, int(overflowed.argmax()))
    return np.where(np.isnan(values), np.nan, values)  # one NaN, so that equal rows are equal


def _is_plain(cells: pa.Array) -> bool:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return cells.cast(pa.float64(), safe=False) is not None
    return False


def _no_number(table: Table, column: int, cell: int) -> Exception:
    return bad_goldens(
        f"{table.place(column, cell)} holds `{str(table.cells(column)[cell])[:80]}`, which is not "
        "a number. Write a plain number such as -1.5, or NaN for a missing one."
    )


def _decimal_mark(table: Table, columns: dict[int, pa.Array]) -> str:
    """The mark that all cells agree on. `1,234` alone is ambiguous."""

    def first_unlike(pattern: str) -> tuple[int, int] | None:
        for column, cells in columns.items():
            fits = pc.match_substring_regex(cells, pattern)
            if (cell := first_true(pc.invert(fits))) is not None:
                return column, cell
        return None

    def shown(column: int, cell: int) -> str:
        return f"`{table.cells(column)[cell]}` in {table.locate(cell)}"

    comma, point = first_unlike(_NUMBER["."]), first_unlike(_NUMBER[","])
    if comma and point:
        if text := first_unlike(_ANY_NUMBER):
            raise _no_number(table, *text)
        raise bad_goldens(
            f"In {table.what}, {shown(*point)} has a decimal point and {shown(*comma)} a decimal "
            "comma. Use one of them throughout."
        )
    unmarked = "^[^,.]*$" if table.separator == ";" else "^[^,]*$"
    if not (comma or point) and (doubt := first_unlike(unmarked)):
        raise bad_goldens(
            f"In {table.what}, {shown(*doubt)} may have a decimal mark or a thousands separator. "
            "Save the numbers without thousands separators, and with another number of decimals "
            "than three."
        )
    return "," if comma else "."


def _respelled(cells: pa.Array) -> pa.Array:
    if first_true(pc.match_substring_regex(cells, r"\p{No}")) is None:  # 10² is not 102
        cells = pc.utf8_normalize(cells, "NFKC")
    cells = pc.ascii_lower(cells)
    for pattern, replacement in _SPELLINGS.items():
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells
