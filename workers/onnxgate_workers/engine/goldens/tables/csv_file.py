"""Find a CSV file's separator and header in its first rows. pyarrow reads the rest, as text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from onnxgate.domain.documents.text import decode_text, strip_paste_marks
from onnxgate.domain.errors import counted
from onnxgate_workers.engine.goldens.raw import ReadContext, bad_goldens
from onnxgate_workers.engine.goldens.tables.mapping import is_known_title, row_width
from onnxgate_workers.engine.goldens.tables.numbers import looks_numeric
from onnxgate_workers.engine.goldens.tables.table import Table

#: A comma comes last, because it is also a decimal mark.
_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_SEPARATOR_LINE = re.compile(r'\s*"?sep=([\t;|,: ])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_SAMPLED_ROWS = 30


class _Row(NamedTuple):
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def numbers(self) -> list[str]:
        return list(filter(looks_numeric, self.cells))

    @property
    def counts_up(self) -> bool:
        """As pandas names the columns of an array."""
        numbers = self.numbers
        return len(numbers) > 1 and numbers == [str(count) for count in range(len(numbers))]

    def known_names(self, context: ReadContext) -> int:
        """How many of the model's columns it names, if it can be a header."""
        needed = sum(row_width(port) or 1 for port in context.signature.inputs)
        if self.filled < needed or (self.numbers and not self.counts_up):
            return 0
        return sum(is_known_title(cell, context) for cell in self.cells)


def read(raw: bytes, what: str, context: ReadContext) -> Table:
    # Undecodable bytes do no harm in a title or a header, so only values are checked, later.
    text = decode_text(raw, what, errors="replace")
    has_undecoded = "\ufffd" in text and text != decode_text(raw, what, errors="ignore")
    text = strip_paste_marks(text).replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x1a")
    separators = _SEPARATORS
    if declared := _SEPARATOR_LINE.match(text):
        separators, text = declared[1], text[declared.end() :]
    separator, sample = _separator(text, separators, what, context)
    first, is_header = _first_row(sample, what, context)
    if first is not sample[0]:
        context.note(f"The table starts in line {first.line} of {what}, below a title.")
    if len(first.cells) == 1 and first.known_names(context):
        separator = _NO_SEPARATOR
    skipped = first.last_line if is_header else first.line - 1
    body = "\n" * skipped + "".join(text.split("\n", skipped)[skipped:])
    body = _without_padding(body, separator, what, context)
    columns = _columns(body, separator, first, what)
    header = [cell.removeprefix("#").strip() for cell in first.cells] if is_header else None

    def locate(row: int) -> str:
        return f"line {next(islice(_rows(body, separator), row, None)).line}"

    return Table(what, header, columns, locate, separator, has_undecoded)


def _rows(text: str, separator: str) -> Iterator[_Row]:
    """Row by row, for the first few and for messages."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        if cells:
            yield _Row(line, reader.line_num, [cell.strip() for cell in cells])
        line = reader.line_num + 1


def _separator(
    text: str, separators: str, what: str, context: ReadContext
) -> tuple[str, list[_Row]]:
    """The one that shows the most known names, or else splits the most rows alike."""
    samples, scores = {}, {}
    for each in separators:
        samples[each] = list(islice((r for r in _rows(text, each) if r.filled), _SAMPLED_ROWS))
        widths = Counter(len(row.cells) for row in samples[each] if len(row.cells) > 1)
        known = max((row.known_names(context) for row in samples[each]), default=0)
        scores[each] = known, max(widths.values(), default=0)
    best, *rivals = (each for each in separators if scores[each] == max(scores.values()))
    if rivals and rivals[0] != "," and scores[best][1]:
        raise bad_goldens(
            f"Either {best!r} or {rivals[0]!r} may separate the columns of {what}. Say which in "
            f"a first line, such as `sep={rivals[0]}`."
        )
    return best, samples[best]


def _first_row(rows: list[_Row], what: str, context: ReadContext) -> tuple[_Row, bool]:
    """The table's first row, and whether it is a header. Only a title may be above it."""
    if any(row.known_names(context) for row in rows):
        first, is_header = max(rows, key=lambda row: row.known_names(context)), True
        full = [row for row in rows[: rows.index(first)] if row.filled >= first.filled]
        rivals = [row for row in full if row.numbers or first.numbers] or full[1:]
    elif most := max((len(row.numbers) for row in rows), default=0):
        start = next(index for index, row in enumerate(rows) if 2 * len(row.numbers) > most)
        # pandas gives its index column no name.
        full = [r for r in rows[:start] if r.filled + (not r.cells[0]) >= most and not r.numbers]
        if full:
            first, is_header = full[-1], True
            rivals = [row for row in full if row.last_line + 1 == first.line]
        else:
            first, is_header = rows[start], _is_numbered_header(rows[start:], what, context)
            rivals = [row for row in rows[:start] if row.filled > 1 or row.numbers]
    else:
        raise bad_goldens(
            f"Read as CSV, {what} has no row of numbers and no header that names an input. Check "
            "the file, and that commas, semicolons or tabs separate its columns."
        )
    if rivals:
        raise bad_goldens(
            f"The table in {what} may start in line {rivals[-1].line} or in line {first.line}. "
            "Start the file with one row of column names, with only values below it."
        )
    return first, is_header


def _is_numbered_header(rows: list[_Row], what: str, context: ReadContext) -> bool:
    """`0,1,2` is a header if the values below it are of another kind."""
    if not (first := rows[0]).counts_up:
        return False
    line = f"Line {first.line} of {what} counts up from 0"
    pairs = (pair for row in rows for pair in zip(first.cells, row.cells, strict=False))
    if all((top.isdigit() and cell.isdigit()) or not looks_numeric(cell) for top, cell in pairs):
        raise bad_goldens(f"{line}, so it may be a header or values. Name the columns above it.")
    context.note(f"{line}, and was read as the header. If it is values, name the columns above it.")
    return True


def _without_padding(body: str, separator: str, what: str, context: ReadContext) -> str:
    """Empty rows become blank lines, and spaces around cells go. Those inside quotes stay."""
    bar = re.escape(separator)
    space, start, end = rf"[^\S\n{bar}]", rf"(?<![^\n{bar}])", rf"(?![^\n{bar}])"
    takes_text = any(port.dtype == "string" for port in context.signature.inputs)
    nothing = f"{space}*+" if takes_text else f'{space}*+(?:"")?'
    pattern = (
        rf'(?=[\s"{bar}])(?:(?P<empty>^{nothing}(?:{bar}{nothing})++$)'
        rf'|{start}{space}*+(?:(?P<quoted>"(?:[^"]++|"")*+"){space}*+{end}|(?P<stray>"))'
        rf"|{start}{space}++|(?<!{space}){space}++{end})"
    )
    empty_rows = 0

    def kept(match: re.Match[str]) -> str:
        nonlocal empty_rows
        if match["stray"]:
            line = body.count("\n", 0, match.start()) + 1
            raise bad_goldens(f"Line {line} of {what} has a stray or unclosed quote.")
        empty_rows += bool(match["empty"])
        return match["quoted"] or ""

    body = re.sub(pattern, kept, body, flags=re.MULTILINE)
    if empty_rows:
        context.note(f"Skipped in {what}: {counted(empty_rows, 'row')} with only empty cells.")
    return body


def _columns(body: str, separator: str, top: _Row, what: str) -> list[pa.Array]:
    if not body.strip("\n"):
        raise bad_goldens(f"There is no row of values in {what}.")
    names = [str(number) for number in range(len(top.cells))]

    def parsed(data: bytes) -> list[pa.Array]:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return [column.combine_chunks() for column in table.columns]

    with suppress(pa.ArrowInvalid):
        return parsed(f"{body}\n".encode())
    try:
        return parsed(f"{_of_one_width(body, separator, top, what)}\n".encode())
    except pa.ArrowInvalid as error:
        raise bad_goldens(f"Read as CSV, {what} is damaged: {error}") from None


def _of_one_width(body: str, separator: str, top: _Row, what: str) -> str:
    """Rows may differ only in separators at their end, with no name above and no value between."""
    lines, width = body.split("\n"), len(top.cells)
    for row in _rows(body, separator):
        if any(row.cells[width:]) or any(top.cells[len(row.cells) :]):
            raise bad_goldens(
                f"Line {row.line} of {what} has {len(row.cells)} columns, and line {top.line} has "
                f"{width}. Complete or remove the line, and quote values that hold the separator."
            )
        padded = lines[row.last_line - 1] + separator * width
        lines[row.last_line - 1] = padded.rsplit(separator, len(row.cells))[0]
    return "\n".join(lines)
