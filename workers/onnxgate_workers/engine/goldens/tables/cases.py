"""Turn a table into cases: one per row, or one per batch where the model fixes its size."""

import posixpath
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onnxgate.domain.errors import counted, quoted
from onnxgate.domain.signature import Port, shape_text
from onnxgate_workers.engine.goldens.conversion import (
    CONTAINER,
    Unconvertible,
    is_class_scores,
    tensor_of,
)
from onnxgate_workers.engine.goldens.raw import RawCase, ReadContext, bad_goldens
from onnxgate_workers.engine.goldens.tables.mapping import TensorColumns, is_unbatched, map_columns
from onnxgate_workers.engine.goldens.tables.numbers import count_numbers, read_numbers
from onnxgate_workers.engine.goldens.tables.table import Table, first_true, to_numpy, to_texts
from onnxgate_workers.engine.values import Array

#: A smaller table keeps a folder for each row, so that its download is easy to read.
MIN_BLOCK_ROWS = 100
_MAX_BLOCK_ROWS = 2**16
_MAX_BLOCK_VALUES = 2**22
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def read(table: Table, file: str, context: ReadContext) -> Iterator[RawCase]:
    return _CaseReader(table, context).cases(file)


class _CaseReader:
    def __init__(self, table: Table, context: ReadContext) -> None:
        self._table = table
        self._context = context
        self._mapping = mapping = map_columns(table, context)
        tensors = [*mapping.inputs.values(), *mapping.outputs.values()]
        dtypes = {column: t.port.dtype for t in tensors for column in t.columns.values()}
        numeric = {column for column, dtype in dtypes.items() if dtype != "string"}
        exact = {column for column in numeric if "float" not in dtypes[column]}
        # A model that predicts text wants text labels, even where they read `1` and `2`.
        if not any("string" in port.dtype for port in context.signature.outputs):
            for column in mapping.labels.values():
                cells = table.cells(column)
                if count_numbers(cells) + cells.null_count == len(cells):
                    numeric.add(column)
        self._text = {*dtypes, *mapping.labels.values()} - numeric
        self._numbers = read_numbers(table, numeric, exact)
        self._batch = self._batch_size()

    def cases(self, file: str) -> Iterator[RawCase]:
        """In the version's own names, except for the labels of a single output."""
        table, mapping, batch = self._table, self._mapping, self._batch
        self._refuse_totals()
        inputs = {t.port.name: self._tensor(t, is_input=True) for t in mapping.inputs.values()}
        outputs = {t.port.name: self._tensor(t, is_input=False) for t in mapping.outputs.values()}
        labels = {name: self._labels(column) for name, column in mapping.labels.items()}
        slices, names, titles = self._slices(), self._names(file), self._titles()
        rows = self._block_rows([*inputs.values(), *outputs.values()])
        for start in range(0, table.count, rows or batch):
            span = slice(start, min(start + (rows or batch), table.count))
            part = span if rows else start // batch
            labelled = {name: pair for name, pair in labels.items() if not pair[1][span].all()}
            gaps = {name: gaps[span] for name, (_, gaps) in labelled.items() if gaps[span].any()}
            numbered = posixpath.join(file, f"rows_{start + 1}-{span.stop}")
            is_named = not rows and (batch == 1 or mapping.name is not None)
            yield RawCase(
                names[start] if is_named else numbered,
                inputs={name: _part(values, part) for name, values in inputs.items()},
                outputs={name: _part(values, part) for name, values in outputs.items()},
                labels={name: values[span] for name, (values, _) in labelled.items()},
                slices={name: values[span] for name, values in slices.items()},
                rows=names[span] if rows else None,
                unlabelled=gaps,
                titles=titles,
            )

    def _batch_size(self) -> int:
        ports = [tensor.port for tensor in self._mapping.inputs.values()]
        firsts = [port.shape[0] for port in ports if port.shape and not is_unbatched(port)]
        size = max((first for first in firsts if isinstance(first, int)), default=1) or 1
        if self._table.count % size:
            raise bad_goldens(
                f"The model takes batches of exactly {size} rows, and {self._table.what} has "
                f"{self._table.count}. Add or remove rows."
            )
        return size

    def _block_rows(self, tensors: list[Any]) -> int | None:
        """How many rows go into a block, or None if each case stands alone."""
        arrays = [a for t in tensors for a in (t.values() if isinstance(t, dict) else [t])]
        has_batch_of_one = self._batch == 1 and all(array.shape[1:2] == (1,) for array in arrays)
        ports = [t.port for t in (*self._mapping.inputs.values(), *self._mapping.outputs.values())]
        has_container = any(CONTAINER.match(p.dtype) for p in ports if not is_class_scores(p))
        if self._table.count < MIN_BLOCK_ROWS or has_container or not has_batch_of_one:
            return None
        per_row = sum(array[0].size for array in arrays)
        return int(np.clip(_MAX_BLOCK_VALUES // per_row, 1, _MAX_BLOCK_ROWS))

    def _refuse_totals(self) -> None:
        table = self._table
        for column, cells in enumerate(table.columns if table.separator else ()):
            if column not in self._text and _SUMMARY.fullmatch(cells[-1].as_py() or ""):
                line = table.locate(table.count - 1).capitalize()
                raise bad_goldens(f"{line} of {table.what} is a row of totals. Remove it.")

    def _tensor(self, tensor: TensorColumns, *, is_input: bool) -> Array | dict[str, Array]:
        """Each case's value along a new first axis. For a ZipMap, that for each class."""
        table, port, columns = self._table, tensor.port, list(tensor.columns.values())
        dtype = "float32" if is_class_scores(port) else port.dtype
        values = [
            self._values(column, dtype, is_input).reshape(table.count, -1) for column in columns
        ]
        cases = table.count // self._batch
        matrix = np.concatenate(values, axis=1)
        if is_class_scores(port) and matrix.shape[1] == len(columns):
            return dict(zip(tensor.columns, matrix.T.reshape(-1, cases, self._batch), strict=True))
        nested = table.cell_shape(columns[0]) if len(columns) == 1 else ()
        for shape in _shapes(port, self._batch, nested):
            with suppress(ValueError):
                return matrix.reshape(cases, *shape)
        raise bad_goldens(
            f"`{port.name}` has the shape {shape_text(port.shape)}, which the column "
            f"{quoted(map(table.title, columns))} of {table.what} cannot fill. Give each value a "
            f"column: `{port.name}_0`, `{port.name}_1` and so on. Labels go in a column `labels`."
        )

    def _values(self, column: int, dtype: str, is_input: bool) -> Array:
        table, cells = self._table, self._table.cells(column)
        where = f"Column `{table.title(column)}` of {table.what}"
        empty = f"{where} has {counted(cells.null_count, 'empty cell')}, read as"
        if dtype == "string":
            if cells.null_count and not table.separator:
                self._context.note(f"{empty} empty text.")
            return self._texts(column)
        if cells.null_count and not ("float" in dtype and is_input):
            place = table.place(column, first_true(cells.is_null()) or 0)
            raise bad_goldens(f"{place} is empty. Only a float input can lack a value.")
        if cells.null_count:
            self._context.note(f"{empty} NaN.")
        values = self._numbers[column]
        # Written numbers are refused if they are no integers, or have lost digits as in 9.1E+17.
        is_written = "float" not in dtype and values.dtype == float
        try:
            return tensor_of(values.tolist() if is_written else values, dtype)
        except Unconvertible as cause:
            raise bad_goldens(f"{where} {cause}.") from None

    def _texts(self, column: int, normal_form: bool = False) -> Array:
        table, cells = self._table, self._table.cells(column)
        if (cell := self._undecoded(column)) is not None:
            raise bad_goldens(f"{table.place(column, cell)} is not UTF-8. Save the file as UTF-8.")
        try:
            return to_texts(cells, partial(unicodedata.normalize, "NFC") if normal_form else str)
        except pa.ArrowException:
            raise bad_goldens(
                f"Column `{table.title(column)}` of {table.what} holds {cells.type}, not text."
            ) from None

    def _undecoded(self, column: int) -> int | None:
        if not self._table.has_undecoded:
            return None
        return first_true(pc.match_substring(self._table.columns[column], "\ufffd"))

    def _labels(self, column: int) -> tuple[Array, Array]:
        """The labels, and a mask of the rows that have none."""
        table = self._table
        if column in self._text:
            values = self._texts(column, normal_form=True)
            gaps = to_numpy(table.cells(column).is_null()) | (values == "")
            _note_similar_labels(set(values), self._context)
        else:
            gaps = np.isnan(self._numbers[column])
            values = np.where(gaps, 0, self._numbers[column])
            if (values == np.round(values)).all() and np.abs(values).max() < 2**53:
                values = values.astype(np.int64)
        by_case = gaps.reshape(table.count // self._batch, -1)
        if (partial_ := by_case & ~by_case.all(axis=1, keepdims=True)).any():
            place = table.place(column, int(partial_.argmax()))
            raise bad_goldens(f"{place} is empty. Label all rows of a batch, or none.")
        shape = (table.count, *table.cell_shape(column))
        return values.reshape(shape), gaps.reshape(table.count, -1)[:, 0]

    def _slices(self) -> dict[str, Array]:
        table, slices = self._table, {}
        for name, column in self._mapping.slices.items():
            where = f"Column `{table.title(column)}` of {table.what}"
            try:
                slices[name] = to_texts(table.columns[column], _slice_value)
            except pa.ArrowException:
                self._context.note(f"{where} holds {table.columns[column].type}, and was left out.")
            if self._undecoded(column) is not None:
                self._context.note(f"{where} is not UTF-8, so its slices' names lack characters.")
        return slices

    def _names(self, file: str) -> Array:
        prefix = posixpath.join(file, "row_")
        names = np.array([f"{prefix}{row + 1}" for row in range(self._table.count)], object)
        if self._mapping.name is None or self._table.cell_shape(self._mapping.name):
            return names
        given = self._texts(self._mapping.name)
        return np.where(given == "", names, given)

    def _titles(self) -> dict[str, list[str]]:
        """Each input's columns, so that a policy can slice by the names that the file has."""
        table = self._table
        return {
            tensor.port.name: titles
            for tensor in (self._mapping.inputs.values() if table.header else ())
            if (titles := list(map(table.title, tensor.columns.values()))) != [tensor.port.name]
            and not any(map(table.cell_shape, tensor.columns.values()))
        }


def _shapes(port: Port, batch: int, nested: tuple[int, ...]) -> Iterator[list[int]]:
    """The shapes that one case's values may take, the best first."""
    if nested and port.accepts((batch, *nested)):
        yield [batch, *nested]
    if port.shape is None:
        yield [batch, -1]
    else:
        sizes = port.shape if is_unbatched(port) else [batch, *port.shape[1:]]
        yield [size if isinstance(size, int) else -1 for size in sizes]


def _part(values: Array | dict[str, Array], part: slice | int) -> Any:
    """The value of one case, or of a block of cases whose batch is one row each."""
    if not isinstance(values, dict):
        return values[part, 0] if isinstance(part, slice) else values[part, ...]
    columns = {key: _part(scores, part) for key, scores in values.items()}
    if isinstance(part, slice):
        return columns
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _slice_value(text: str) -> str:
    """One spelling for what CSV and Parquet write differently, as in `columns.as_text`."""
    if text in ("True", "False"):
        return text.lower()
    return text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdigit() else text


def _note_similar_labels(labels: set[str], context: ReadContext) -> None:
    seen: dict[str, str] = {}
    for label in sorted(filter(None, labels)):
        key = unicodedata.normalize("NFKC", label).casefold().strip().rstrip(".")
        if (similar := seen.setdefault(key, label)) != label:
            context.note(
                f"The labels `{similar}` and `{label}` look alike, and count as two classes."
            )
