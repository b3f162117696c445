"""Find the table in a CSV file: its separator, its header and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from onnxgate_workers.engine.goldens.formats.csv_numbers import looks_numeric
from onnxgate_workers.engine.goldens.raw import bad_goldens

#: Stands in for bytes that cannot be decoded. No valid text holds a lone surrogate.
UNDECODED = "\udcff"
#: A comma comes last, because it is also a decimal mark.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_SEPARATOR_LINE = re.compile(r'\s*"?sep=(.)"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_SAMPLED_ROWS = 60


class CsvRow(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def numbers(self) -> int:
        return sum(map(looks_numeric, self.cells))

    @property
    def has_only_names(self) -> bool:
        """Numbers count as names where they count up, as pandas names an array's columns."""
        numbers = [cell for cell in self.cells if looks_numeric(cell)]
        return len(numbers) != 1 and numbers == [str(count) for count in range(len(numbers))]


@dataclass(frozen=True)
class CsvTable:
    """Every row has a cell for each column."""

    separator: str
    header: list[str] | None
    rows: list[CsvRow]

    def column(self, index: int) -> Iterator[str]:
        return (row.cells[index] for row in self.rows)

    def title(self, index: int) -> str:
        return self.header[index] if self.header and self.header[index] else str(index + 1)


def read_table(text: str, what: str, is_known: Callable[[str], bool], min_columns: int) -> CsvTable:
    """The header is a row of at least `min_columns` names. `is_known` recognizes a column name."""
    separators = _SEPARATORS
    if declared := _SEPARATOR_LINE.match(text):
        separators, text = declared[1], text[declared.end() :]
    samples = {each: _sample(text, each) for each in separators}

    def known(row: CsvRow) -> int:
        return (
            sum(map(is_known, row.cells)) if row.filled >= min_columns and row.has_only_names else 0
        )

    separator = max(
        separators,
        key=lambda each: (max(map(known, samples[each]), default=0), _regularity(samples[each])),
    )
    header = max(samples[separator], key=known, default=None)
    if header is not None and known(header):
        separator = separator if len(header.cells) > 1 else _NO_SEPARATOR
        rows = [row for row in _rows(text, separator, what) if row.line > header.line]
    else:
        header, rows = _split_at_numbers(list(_rows(text, separator, what)), what)
    if not rows:
        raise bad_goldens(f"There is no row of values in {what}.")
    names = header and [_column_name(cell) for cell in header.cells]
    return CsvTable(separator, names, [_padded(row, header or rows[0], what) for row in rows])


def _column_name(cell: str) -> str:
    return cell.replace(UNDECODED, "\ufffd").removeprefix("#").strip()


def _rows(text: str, separator: str, what: str, *, strict: bool = True) -> Iterator[CsvRow]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    source = io.StringIO(text, newline=None)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            row = CsvRow(line, [cell.strip().rstrip("\0\x1a") for cell in cells])
            line = reader.line_num + 1
            if row.filled:
                yield row
    except (csv.Error, ValueError) as error:
        raise bad_goldens(
            f"Line {line} of {what} has a stray or unclosed quote: {error}."
        ) from None


def _sample(text: str, separator: str) -> list[CsvRow]:
    return list(islice(_rows(text, separator, "the file", strict=False), _SAMPLED_ROWS))


def _regularity(rows: list[CsvRow]) -> int:
    """How many rows split into the same number of cells."""
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)


def _split_at_numbers(rows: list[CsvRow], what: str) -> tuple[CsvRow | None, list[CsvRow]]:
    """With no known column name, the header is the row just above the numbers."""
    max_numbers = max((row.numbers for row in rows[:_SAMPLED_ROWS]), default=0)
    if not max_numbers:
        raise bad_goldens(
            f"Read as CSV, {what} has no row of numbers and no header that names an input. Check "
            "the file, and that commas, semicolons or tabs separate its columns."
        )
    start = next(index for index, row in enumerate(rows) if 2 * row.numbers > max_numbers)
    if _is_numbering(rows[start], rows[start + 1 :], what):
        return rows[start], rows[start + 1 :]
    headers = [row for row in rows[:start] if row.filled >= max_numbers and not row.numbers]
    if len(headers) > 1 and headers[-2].line + 1 == headers[-1].line:
        raise bad_goldens(
            f"Lines {headers[-2].line} and {headers[-1].line} of {what} both look like a header. "
            "Keep one row of column names, with only values below it."
        )
    if headers:
        return headers[-1], [row for row in rows if row.line > headers[-1].line]
    if partial := next((row for row in rows[:start] if row.filled > 1 or row.numbers), None):
        raise bad_goldens(
            f"Line {partial.line} of {what} is neither a header nor a full row of values. "
            "Complete it or remove it."
        )
    return None, rows[start:]


def _is_numbering(first: CsvRow, below: list[CsvRow], what: str) -> bool:
    if not first.has_only_names or first.numbers < first.filled or first.line > 1:
        return False
    if first.cells[0] and all(cell.isdigit() for row in below for cell in row.cells if cell):
        raise bad_goldens(
            f"Line 1 of {what} counts up from 0, so it may be a header or values. Put a row of "
            "column names above the values."
        )
    return True


def _padded(row: CsvRow, reference: CsvRow, what: str) -> CsvRow:
    width = len(reference.cells)
    if any(row.cells[width:]) or any(reference.cells[len(row.cells) :]):
        raise bad_goldens(
            f"Line {row.line} of {what} has {len(row.cells)} columns, and line {reference.line} "
            f"has {width}. Complete or remove the line, and quote any value that holds the "
            "separator."
        )
    return CsvRow(row.line, (row.cells + [""] * width)[:width])
