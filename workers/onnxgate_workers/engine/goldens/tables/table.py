"""A file's columns, before anything is known of what they mean."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onnxgate_workers.engine.goldens.raw import bad_goldens
from onnxgate_workers.engine.values import Array


@dataclass(frozen=True)
class Table:
    what: str
    header: list[str] | None
    columns: list[pa.Array]
    """An empty cell is null."""
    locate: Callable[[int], str]
    """Where the file has a row, such as `line 7`."""
    separator: str | None = None
    has_undecoded: bool = False
    """Whether U+FFFD stands for bytes that are not UTF-8."""
    index: frozenset[int] = frozenset()
    """The columns that pandas wrote for its index, which are no features."""

    @property
    def count(self) -> int:
        return len(self.columns[0])

    def title(self, column: int) -> str:
        return self.header[column] if self.header and self.header[column] else str(column + 1)

    def place(self, column: int, cell: int) -> str:
        row = cell * self.count // len(self.cells(column))
        return f"Column `{self.title(column)}` in {self.locate(row)} of {self.what}"

    def cells(self, column: int) -> pa.Array:
        """A column's values in one flat array, also where each row holds a list."""
        return self._flattened(column)[0]

    def cell_shape(self, column: int) -> tuple[int, ...]:
        return self._flattened(column)[1]

    def _flattened(self, column: int) -> tuple[pa.Array, tuple[int, ...]]:
        cells, shape = self.columns[column], []
        while is_list(cells):
            lengths = pc.list_value_length(cells).unique().to_pylist()
            if len(lengths) != 1 or not lengths[0]:
                raise bad_goldens(
                    f"The lists in column `{self.title(column)}` of {self.what} are empty or "
                    "differ in length. Pad them, or send one case for each length."
                )
            cells = cells.flatten()
            shape += lengths
        return cells, tuple(shape)


def is_list(cells: pa.Array) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def to_numpy(cells: pa.Array, filler: float = 0) -> Array:
    """Numbers or booleans, with `filler` in the empty cells."""
    if pa.types.is_boolean(cells.type):
        return to_numpy(cells.cast(pa.uint8()), filler).astype(bool)
    present = np.from_dlpack(cells.drop_null())
    values = np.full(len(cells), filler, present.dtype)
    values[to_numpy(cells.is_valid()) if cells.null_count else ...] = present
    return values


def to_texts(cells: pa.Array, change: Callable[[str], str] = str) -> Array:
    """Values as text, where an empty cell is empty text. `change` sees each distinct value once."""
    encoded = cells.cast(pa.large_string()).dictionary_encode()
    distinct = np.array([*map(change, encoded.dictionary.to_pylist()), ""], object)
    return np.asarray(distinct[to_numpy(encoded.indices, filler=-1)])


def first_true(mask: pa.Array) -> int | None:
    return int(to_numpy(mask).argmax()) if pc.any(mask).as_py() else None
