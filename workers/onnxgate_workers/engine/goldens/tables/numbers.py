"""Numbers as spreadsheets write them, with one decimal mark for the whole file."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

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
_SPELLINGS = {
    "\u2212": "-",
    "\u2019": "'",
    r"^\s+|\s+$": "",
    "^true$": "1",
    "^false$": "0",
}
_MAX_EXACT_FLOAT = 2**53


def looks_numeric(cell: str) -> bool:
    cell = unicodedata.normalize("NFKC", cell).lower()
    for pattern, replacement in _SPELLINGS.items():
        cell = re.sub(pattern, replacement, cell)
    return re.match(_ANY_NUMBER, cell) is not None


def count_numbers(cells: pa.Array) -> int:
    if not is_text(cells):
        return len(cells) - cells.null_count if _is_numeric(cells) else 0
    if _parsed(cells, pa.float64()) is not None:
        return len(cells) - int(cells.null_count)
    return int(to_numpy(pc.match_substring_regex(_respelled(cells), _ANY_NUMBER)).sum())


class NumberReader:
    """Reads the columns of a table that must hold numbers."""

    def __init__(self, table: Table, columns: Collection[int]) -> None:
        self._table = table
        self._columns = {column: table.cells(column) for column in sorted(columns)}

    def floats(self, column: int) -> Array:
        """An empty cell is NaN."""
        cells = self._plain[column]
        values = to_numpy(cells.cast(pa.float64(), safe=False), np.nan)
        if is_text(cells) and np.isinf(values).any():
            overflowed = np.isinf(values) & ~to_numpy(pc.match_substring_regex(cells, "(?i)inf"))
            if overflowed.any():
                raise self._no_number(column, int(overflowed.argmax()))
        return np.where(np.isnan(values), np.nan, values)  # one NaN, so that equal rows are equal

    def integers(self, column: int) -> Array:
        """Exact, however large. An empty cell is 0."""
        cells = self._plain[column]
        if is_text(cells):
            cells = pc.replace_substring_regex(cells, r"^\+|\.0*$", "")
        for exact in (pa.int64(), pa.uint64()):
            if (parsed := _parsed(cells, exact)) is not None:
                return to_numpy(parsed)
        values = np.where(to_numpy(cells.is_null()), 0, self.floats(column))
        wrong = (values != np.round(values)) | (np.abs(values) > _MAX_EXACT_FLOAT)
        if wrong.any():
            cell = int(wrong.argmax())
            raise bad_goldens(
                f"{self._table.place(column, cell)} holds {values[cell]}, which is not an integer "
                "that is written in full."
            )
        return values.astype(np.int64)

    @cached_property
    def _plain(self) -> dict[int, pa.Array]:
        """Each column as numbers, or as text that pyarrow can parse."""
        written = {column: cells for column, cells in self._columns.items() if is_text(cells)}
        for column, cells in self._columns.items():
            if column not in written and not _is_numeric(cells):
                raise self._no_number(column, 0)
        # Beside semicolons, `1.234` may be a thousand.
        if self._table.separator != ";" and all(
            _parsed(cells, pa.float64()) is not None for cells in written.values()
        ):
            return self._columns
        written = {column: _respelled(cells) for column, cells in written.items()}
        mark = self._decimal_mark(written)
        return self._columns | {
            column: pc.replace_substring(
                pc.replace_substring_regex(cells, f"[{_OTHER_MARK[mark]} ']", ""), mark, "."
            )
            for column, cells in written.items()
        }

    def _decimal_mark(self, columns: dict[int, pa.Array]) -> str:
        """The mark that all cells agree on. `1,234` alone is ambiguous."""
        certain: dict[str, tuple[int, int]] = {}
        ambiguous: dict[str, tuple[int, int]] = {}
        for column, cells in columns.items():
            fits = {mark: pc.match_substring_regex(cells, form) for mark, form in _NUMBER.items()}
            if (cell := first_true(pc.invert(pc.or_(*fits.values())))) is not None:
                raise self._no_number(column, cell)
            for mark, other in _OTHER_MARK.items():
                if (cell := first_true(pc.invert(fits[other]))) is not None:
                    certain.setdefault(mark, (column, cell))
                elif (cell := first_true(pc.match_substring(cells, mark))) is not None:
                    ambiguous.setdefault(mark, (column, cell))
        what = self._table.what
        if len(certain) > 1:
            raise bad_goldens(
                f"In {what}, {self._shown(*certain['.'])} has a decimal point and "
                f"{self._shown(*certain[','])} a decimal comma. Use one of them throughout."
            )
        doubt = ambiguous.get(",") or (self._table.separator == ";" and ambiguous.get("."))
        if doubt and not certain:
            raise bad_goldens(
                f"In {what}, {self._shown(*doubt)} may have a decimal mark or a thousands "
                "separator. Save the numbers without thousands separators, and with another "
                "number of decimals than three."
            )
        return next(iter(certain), ".")

    def _shown(self, column: int, cell: int) -> str:
        return f"`{self._columns[column][cell]}` in {self._table.locate(cell)}"

    def _no_number(self, column: int, cell: int) -> Exception:
        return bad_goldens(
            f"{self._table.place(column, cell)} holds `{str(self._columns[column][cell])[:80]}`, "
            "which is not a number. Write a plain number such as -1.5, or NaN for a missing one."
        )


def _is_numeric(cells: pa.Array) -> bool:
    kinds = pa.types
    tests = (kinds.is_integer, kinds.is_floating, kinds.is_decimal, kinds.is_boolean, kinds.is_null)
    return any(test(cells.type) for test in tests)


def _parsed(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        return cells.cast(kind)
    return None


def _respelled(cells: pa.Array) -> pa.Array:
    if first_true(pc.match_substring_regex(cells, r"\p{No}")) is None:  # 10² is not 102
        cells = pc.utf8_normalize(cells, "NFKC")
    cells = pc.ascii_lower(cells)
    for pattern, replacement in _SPELLINGS.items():
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells
