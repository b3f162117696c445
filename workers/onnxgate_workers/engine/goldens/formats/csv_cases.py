"""CSV for tabular models. Each row is a case, or each batch where the model fixes its size."""

import codecs
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from onnxgate.domain.documents.text import decode_text, strip_paste_marks
from onnxgate.domain.errors import quoted
from onnxgate.domain.signature import shape_text
from onnxgate_workers.engine.goldens.formats.csv_columns import (
    TensorColumns,
    is_class_scores,
    is_known_title,
    is_unbatched,
    map_columns,
    row_width,
)
from onnxgate_workers.engine.goldens.formats.csv_numbers import (
    decimal_mark,
    looks_numeric,
    parse_number,
)
from onnxgate_workers.engine.goldens.formats.csv_table import (
    UNDECODED,
    CsvRow,
    CsvTable,
    read_table,
)
from onnxgate_workers.engine.goldens.raw import RawCase, ReadContext, bad_goldens

_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_MARK_UNDECODED = "onnxgate.mark_undecoded"
codecs.register_error(
    _MARK_UNDECODED, lambda error: (UNDECODED, cast(UnicodeDecodeError, error).end)
)


def read(raw: bytes, name: str, what: str, context: ReadContext) -> Iterator[RawCase]:
    # Undecodable bytes do no harm in a title or a header, so only values are checked.
    text = strip_paste_marks(decode_text(raw, what, errors=_MARK_UNDECODED))
    min_columns = sum(row_width(port) or 1 for port in context.signature.inputs)
    table = read_table(text, what, lambda title: is_known_title(title, context), min_columns)
    return _CaseReader(table, what, context).cases(name)


class _CaseReader:
    def __init__(self, table: CsvTable, what: str, context: ReadContext) -> None:
        self._table = table
        self._what = what
        self._mapping = mapping = map_columns(table, what, context)
        tensors = [*mapping.inputs.values(), *mapping.outputs.values()]
        self._numeric = {i for t in tensors if t.port.dtype != "string" for i in t.columns.values()}
        self._text = {i for t in tensors for i in t.columns.values()} - self._numeric
        # A model that predicts text wants text labels, even where they read `1` and `2`.
        predicts_text = any("string" in port.dtype for port in context.signature.outputs)
        for index in mapping.labels.values():
            if not predicts_text and all(looks_numeric(c) for c in table.column(index) if c):
                self._numeric.add(index)
            else:
                self._text.add(index)
                _note_similar_labels(set(table.column(index)), context)
        cells = ((row.line, row.cells[i]) for row in table.rows for i in sorted(self._numeric))
        self._decimal_mark = decimal_mark(cells, table.separator, what)

    def cases(self, file: str) -> Iterator[RawCase]:
        mapping, rows, size = self._mapping, self._table.rows, self._batch_size()
        self._refuse_totals(rows[-1])
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            numbered = f"row_{start + 1}" if size == 1 else f"rows_{start + 1}-{start + size}"
            given = "" if mapping.name is None else self._string(batch[0], mapping.name)
            yield RawCase(
                given or posixpath.join(file, numbered),
                inputs={
                    name: self._tensor(tensor, batch) for name, tensor in mapping.inputs.items()
                },
                outputs={
                    name: self._tensor(tensor, batch) for name, tensor in mapping.outputs.items()
                },
                labels={
                    output: [self._label(row, index) for row in batch]
                    for output, index in mapping.labels.items()
                    if any(row.cells[index] for row in batch)
                },
            )

    def _batch_size(self) -> int:
        ports = [tensor.port for tensor in self._mapping.inputs.values()]
        firsts = [port.shape[0] for port in ports if port.shape and not is_unbatched(port)]
        size = max((first for first in firsts if isinstance(first, int)), default=1) or 1
        if len(self._table.rows) % size:
            raise bad_goldens(
                f"The model takes batches of exactly {size} rows, and {self._what} has "
                f"{len(self._table.rows)}. Add or remove rows."
            )
        return size

    def _refuse_totals(self, last: CsvRow) -> None:
        for index, cell in enumerate(last.cells):
            if index not in self._text and _SUMMARY.fullmatch(cell):
                raise bad_goldens(
                    f"Line {last.line} of {self._what} is a row of totals. Remove it."
                )

    def _tensor(self, tensor: TensorColumns, batch: Sequence[CsvRow]) -> Any:
        port = tensor.port
        values = [[self._cell(row, index) for index in tensor.columns.values()] for row in batch]
        if is_class_scores(port):
            return [dict(zip(tensor.columns, row, strict=True)) for row in values]
        if port.shape is None:
            return values
        sizes = port.shape if is_unbatched(port) else [len(batch), *port.shape[1:]]
        try:
            shape = [size if isinstance(size, int) else -1 for size in sizes]
            return np.array(values, object).reshape(shape).tolist()
        except ValueError:
            raise bad_goldens(
                f"`{port.name}` has the shape {shape_text(port.shape)}, which the column "
                f"{quoted(map(self._table.title, tensor.columns.values()))} of {self._what} cannot "
                f"fill. Give each value a column: `{port.name}_0`, `{port.name}_1` and so on."
            ) from None

    def _cell(self, row: CsvRow, index: int) -> str | int | float:
        if index not in self._numeric:
            return self._string(row, index)
        cell = row.cells[index]
        if (number := parse_number(cell, self._decimal_mark)) is None:
            shown = cell[:80].replace(UNDECODED, "\ufffd")
            found = f"holds `{shown}`, which is not a number" if cell else "is empty"
            raise bad_goldens(
                f"{self._place(row, index)} {found}. Write a plain number such as -1.5, or NaN "
                "for a missing one."
            )
        return number

    def _label(self, row: CsvRow, index: int) -> str | int | float:
        label = self._cell(row, index)
        return unicodedata.normalize("NFC", label) if isinstance(label, str) else label

    def _string(self, row: CsvRow, index: int) -> str:
        if UNDECODED in row.cells[index]:
            raise bad_goldens(f"{self._place(row, index)} is not UTF-8. Save the file as UTF-8.")
        return row.cells[index]

    def _place(self, row: CsvRow, index: int) -> str:
        return f"Column `{self._table.title(index)}` in line {row.line} of {self._what}"


def _note_similar_labels(labels: set[str], context: ReadContext) -> None:
    seen: dict[str, str] = {}
    for label in sorted({unicodedata.normalize("NFC", label) for label in labels if label}):
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (similar := seen.setdefault(key, label)) != label:
            context.note(
                f"The labels `{similar}` and `{label}` look alike, and count as two classes."
            )
