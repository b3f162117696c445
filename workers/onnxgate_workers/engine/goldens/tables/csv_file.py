"""Find the table in a CSV file. The first rows show its separator and header, or it is refused."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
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


def read(raw: bytes, what: str, context: ReadContext) -> Table:
    # Undecodable bytes do no harm in a title or a header, so only values are checked, later.
    text = decode_text(raw, what, errors="replace")
    has_undecoded = "\ufffd" in text and text != decode_text(raw, what, errors="ignore")
    text = strip_paste_marks(text).replace("\r\n", "\n").replace("\r", "\n").rstrip("\0\x1a")
    min_columns = sum(row_width(port) or 1 for port in context.signature.inputs)

    def known(row: _Row) -> int:
        """How many columns of the model this row names, if it can be a header."""
        count = sum(is_known_title(cell, context) for cell in row.cells)
        return count if count and row.filled >= min_columns and _has_only_names(row) else 0

    separators = _SEPARATORS
    if declared := _SEPARATOR_LINE.match(text):
        separators, text = declared[1], text[declared.end() :]
    separator, sample = _separator(text, separators, known, what)
    header, first = _header(sample, known, what)
    if header and known(header) and len(header.cells) == 1:
        separator = _NO_SEPARATOR
    if first is not sample[0]:
        context.note(f"The table starts in line {first.line} of {what}, below a title.")
    skipped = header.last_line if header else first.line - 1
    body = "\n" * skipped + "".join(text.split("\n", skipped)[skipped:])
    body = _without_padding(body, separator, what, context)
    columns = _columns(body, separator, header, what)
    names = header and [cell.removeprefix("#").strip() for cell in header.cells]

    def locate(row: int) -> str:
        return f"line {next(islice(_rows(body, separator), row, None)).line}"

    names = names and (names + [""] * len(columns))[: len(columns)]
    return Table(what, names, columns, locate, separator, has_undecoded)


def _rows(text: str, separator: str) -> Iterator[_Row]:
    """Row by row, for the first few and for messages."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        if cells:
            yield _Row(line, reader.line_num, [cell.strip() for cell in cells])
        line = reader.line_num + 1


def _has_only_names(row: _Row) -> bool:
    return not row.numbers or row.counts_up


def _separator(
    text: str, separators: str, known: Callable[[_Row], int], what: str
) -> tuple[str, list[_Row]]:
    """The one that shows the most known names, or else splits the most rows alike."""
    samples, scores = {}, {}
    for each in separators:
        samples[each] = list(islice((r for r in _rows(text, each) if r.filled), _SAMPLED_ROWS))
        widths = Counter(len(row.cells) for row in samples[each] if len(row.cells) > 1)
        scores[each] = max(map(known, samples[each]), default=0), max(widths.values(), default=0)
    best, *rivals = (each for each in separators if scores[each] == max(scores.values()))
    if rivals and rivals[0] != "," and scores[best][1]:
        raise bad_goldens(
            f"Either {best!r} or {rivals[0]!r} may separate the columns of {what}. Say which in "
            f"a first line, such as `sep={rivals[0]}`."
        )
    return best, samples[best]


def _header(rows: list[_Row], known: Callable[[_Row], int], what: str) -> tuple[_Row | None, _Row]:
    """The header if there is one, and the table's first row. Only a title may be above that."""
    if not any(map(known, rows)):
        return _header_above_numbers(rows, what)
    header = max(rows, key=known)
    above = [row for row in rows if row.line < header.line and row.filled >= header.filled]
    if len(above) > 1 or (above and (above[0].numbers or header.numbers)):
        raise bad_goldens(
            f"Line {header.line} of {what} looks like a header, and line {above[-1].line} above "
            "it like a row of values. Start the file with the row of column names."
        )
    return header, header


def _header_above_numbers(rows: list[_Row], what: str) -> tuple[_Row | None, _Row]:
    if not (most := max((len(row.numbers) for row in rows), default=0)):
        raise bad_goldens(
            f"Read as CSV, {what} has no row of numbers and no header that names an input. Check "
            "the file, and that commas, semicolons or tabs separate its columns."
        )
    start = next(index for index, row in enumerate(rows) if 2 * len(row.numbers) > most)
    first, above = rows[start], rows[:start]
    # pandas gives its index column no name.
    headers = [row for row in above if row.filled + (not row.cells[0]) >= most and not row.numbers]
    if len(headers) > 1 and headers[-2].last_line + 1 == headers[-1].line:
        raise bad_goldens(
            f"Lines {headers[-2].line} and {headers[-1].line} of {what} both look like a header. "
            "Keep one row of column names, with only values below it."
        )
    if headers:
        return headers[-1], headers[-1]
    if partial := next((row for row in above if row.filled > 1 or row.numbers), None):
        raise bad_goldens(
            f"Line {partial.line} of {what} is neither a header nor a full row of values. "
            "Complete it or remove it."
        )
    if not first.counts_up:
        return None, first
    # It is a header if the values below it are of another kind.
    pairs = (pair for row in rows[start:] for pair in zip(first.cells, row.cells, strict=False))
    if not any(
        looks_numeric(cell) and not (top.isdigit() and cell.isdigit()) for top, cell in pairs
    ):
        raise bad_goldens(
            f"Line {first.line} of {what} counts up from 0, so it may be a header or values. Put "
            "a row of column names above the values."
        )
    return first, first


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


def _columns(body: str, separator: str, header: _Row | None, what: str) -> list[pa.Array]:
    if (first := next(_rows(body, separator), None)) is None:
        raise bad_goldens(f"There is no row of values in {what}.")
    width = len(first.cells)
    if header and (any(header.cells[width:]) or any(first.cells[len(header.cells) :])):
        raise _other_width(first, header, what)
    names, data = [str(number) for number in range(width)], body.encode() + b"\n"
    try:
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
    except pa.ArrowInvalid as error:
        if odd := next((row for row in _rows(body, separator) if len(row.cells) != width), None):
            raise _other_width(odd, first, what) from None
        raise bad_goldens(f"Read as CSV, {what} is damaged: {error}") from None
    return [column.combine_chunks() for column in table.columns]


def _other_width(row: _Row, reference: _Row, what: str) -> Exception:
    return bad_goldens(
        f"Line {row.line} of {what} has {len(row.cells)} columns, and line {reference.line} has "
        f"{len(reference.cells)}. Complete or remove the line, and quote any value that holds the "
        "separator."
    )
