"""Which columns of a table hold which input, expected output, label or slice."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from onnxgate.domain.errors import quoted, suggestion
from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate.domain.signature import Port
from onnxgate_workers.engine.goldens.conversion import is_class_scores
from onnxgate_workers.engine.goldens.raw import (
    SLICE_PREFIX,
    ReadContext,
    bad_goldens,
    labelled_output,
)
from onnxgate_workers.engine.goldens.tables.numbers import count_numbers, looks_numeric
from onnxgate_workers.engine.goldens.tables.table import Table

_CLEAR_LABEL_TITLES = ("label", "labels", "target")
#: These can be features or values too, so a clearer name wins over them.
_VAGUE_LABEL_TITLES = ("class", "y")
_LABEL_TITLES = (*_CLEAR_LABEL_TITLES, *_VAGUE_LABEL_TITLES)
_NAME_TITLES = ("name", "case", "id")
_PANDAS_INDEX = ("", "unnamed:_0", "__index_level_0__")
_EXPECTED = "expected"


@dataclass(frozen=True)
class TensorColumns:
    """The columns of one tensor, in the order of its values, each with its index or class."""

    port: Port
    columns: dict[str, int]


@dataclass
class ColumnMapping:
    inputs: dict[str, TensorColumns] = field(default_factory=dict)
    outputs: dict[str, TensorColumns] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    slices: dict[str, int] = field(default_factory=dict)
    name: int | None = None


def row_width(port: Port) -> int | None:
    """How many values of a tensor one row holds, if its shape says so."""
    if port.shape is None:
        return None
    sizes = port.shape if is_unbatched(port) else port.shape[1:]
    fixed = [size for size in sizes if isinstance(size, int)]
    return math.prod(fixed) if len(fixed) == len(sizes) else None


def is_unbatched(port: Port) -> bool:
    """A scalar, or a vector of fixed length."""
    return (
        port.shape is not None and len(port.shape) < 2 and all(type(s) is int for s in port.shape)
    )


def is_known_title(title: str, context: ReadContext) -> bool:
    """Whether a cell is a column name that means something for this model."""
    names = [name for each in context.name_mappings for name in each.inputs]
    if _normalized(title) not in _LABEL_TITLES:  # `y` may be a value, whatever the output's name
        names += [name for each in context.name_mappings for name in each.outputs]
    return _normalized(title) in _CLEAR_LABEL_TITLES or (
        any(_exported(title) == _exported(name) or _index(title, name) for name in names)
        and not looks_numeric(title)
    )


def map_columns(table: Table, context: ReadContext) -> ColumnMapping:
    """Assign the columns, under the name mapping that matches the most of them."""
    matchers = [_Matcher(table, *context.ports_named(names)) for names in context.name_mappings]
    return min(matchers, key=lambda matcher: len(matcher.unassigned)).finish(context)


class _Matcher:
    def __init__(
        self, table: Table, inputs: Mapping[str, Port], outputs: Mapping[str, Port]
    ) -> None:
        self._table = table
        self._what = table.what
        self._inputs = inputs
        titles = table.header or [""] * len(table.columns)
        self.unassigned = {
            i: title
            for i, title in enumerate(titles)
            if title or table.columns[i].null_count < table.count
        }
        self._mapping = mapping = ColumnMapping()
        roles = [(mapping.inputs, name, [name], port) for name, port in inputs.items()]
        for name, port in outputs.items():
            bare = [_EXPECTED] if len(outputs) == 1 else []
            roles.append((mapping.outputs, name, [name, f"{_EXPECTED}_{name}", *bare], port))
        # Whole names first, so that the input `x_1` is not taken for a part of the input `x`.
        for form in (str, _normalized, _exported, None):
            for tensors, name, spellings, port in roles:
                for each in spellings:
                    if name in tensors:
                        break
                    if columns := self._whole(each, form) if form else self._parts(each, port):
                        tensors[name] = TensorColumns(port, columns)
                        self._take(columns.values())

    def finish(self, context: ReadContext) -> ColumnMapping:
        mapping, required = self._mapping, {port.name for port in context.signature.inputs}
        self._take_labels(context)
        if named := self._titled(_NAME_TITLES):
            mapping.name = named[0]
            self._take(named[:1])
        if self._table.header:
            self._take({*self._titled(_PANDAS_INDEX)} & (self._table.index or {0}))
        missing = [
            n for n, p in self._inputs.items() if p.name in required and n not in mapping.inputs
        ]
        if len(missing) == len(required) == 1:
            self._take_features(missing[0], context)
        elif missing:
            titles = [title for title in self.unassigned.values() if title]
            raise bad_goldens(
                f"There is no column for the input {quoted(missing)} in {self._what}."
                f"{suggestion(missing[0], titles)} Name a column after each input. Case does not "
                "matter, and `_` stands for any space or punctuation."
            )
        for i in self.unassigned:
            mapping.slices.setdefault(self._table.title(i).removeprefix(SLICE_PREFIX), i)
        if others := [i for i, t in self.unassigned.items() if not t.startswith(SLICE_PREFIX)]:
            context.note(
                f"The column {quoted(map(self._table.title, others))} of {self._what} is no input, "
                "and serves only for slicing. Labels go in `label`, and expected values in a "
                "column named after their output."
            )
        return mapping

    def _take(self, columns: Iterable[int]) -> None:
        for column in columns:
            del self.unassigned[column]

    def _titled(self, titles: Collection[str]) -> list[int]:
        return [i for i, title in self.unassigned.items() if _normalized(title) in titles]

    def _whole(self, name: str, form: Callable[[str], str]) -> dict[str, int]:
        return self._once([("", i) for i, t in self.unassigned.items() if form(t) == form(name)])

    def _parts(self, name: str, port: Port) -> dict[str, int]:
        if is_class_scores(port):
            form = re.compile(rf"{re.escape(name)}(?:\[(.+)\]|[_.](.+))", re.IGNORECASE)
            matches = ((form.fullmatch(title), index) for index, title in self.unassigned.items())
            return self._once([(match[1] or match[2], index) for match, index in matches if match])
        found = [
            (key, index) for index, title in self.unassigned.items() if (key := _index(title, name))
        ]
        columns = self._once(sorted(found, key=lambda pair: int(pair[0])))
        numbers = [int(key) for key in columns]
        if numbers and (numbers[0] > 1 or numbers[-1] - numbers[0] >= len(numbers)):
            raise bad_goldens(
                f"The columns of `{name}` in {self._what} are numbered {quoted(columns)}. Number "
                "them from 0 or 1 without a gap."
            )
        return columns

    def _once(self, found: list[tuple[str, int]]) -> dict[str, int]:
        columns: dict[str, int] = {}
        for key, index in found:
            if (first := columns.setdefault(key, index)) != index:
                raise bad_goldens(
                    f"The columns `{self._table.title(first)}` and `{self._table.title(index)}` of "
                    f"{self._what} are both for the same values. Rename or remove one."
                )
        return columns

    def _take_labels(self, context: ReadContext) -> None:
        found = [(ANY_OUTPUT, i) for i in self._titled(_CLEAR_LABEL_TITLES)]
        found += [(name, i) for i, t in self.unassigned.items() if (name := labelled_output(t))]
        found = found or [(ANY_OUTPUT, i) for i in self._titled(_VAGUE_LABEL_TITLES)]
        self._mapping.labels = labels = self._once(found)
        self._take(labels.values())
        for name, tensor in self._mapping.outputs.items():
            index = tensor.columns.get("")
            if (
                not labels
                and index is not None
                and _normalized(self._table.title(index)) in _LABEL_TITLES
            ):
                labels[ANY_OUTPUT] = index
                context.note(
                    f"The column `{self._table.title(index)}` is both the labels and the expected "
                    f"output `{name}`. Call it `labels` if the model need not match every row."
                )

    def _take_features(self, name: str, context: ReadContext) -> None:
        """The model's one input gets the remaining columns, in the order of the file."""
        table, port = self._table, self._inputs[name]
        if port.dtype == "string" and not any(
            is_known_title(t, context) for t in table.header or ()
        ):
            raise bad_goldens(
                f"Input `{name}` takes text, so {self._what} needs a header that names it: "
                f"`{name}`, or `{name}_0`, `{name}_1` and so on."
            )
        features = [
            i
            for i, title in self.unassigned.items()
            if i not in table.index and not title.startswith(SLICE_PREFIX)
        ]
        width = row_width(port)
        if len(features) != width and port.dtype != "string" and table.header:
            features = [i for i in features if count_numbers(table.cells(i))]
        found = sum(math.prod(table.cell_shape(i)) for i in features)
        if not features or width not in (None, found):
            raise bad_goldens(
                f"Input `{name}` takes {width or 'some'} values per row, and {self._what} has "
                f"{found} columns for it: {quoted(map(table.title, features))}. In a header, call "
                f"the labels `label` and a column to slice by `{SLICE_PREFIX}NAME`, or call the "
                f"input's columns `{name}_0`, `{name}_1` and so on."
            )
        self._mapping.inputs[name] = TensorColumns(
            port, {str(n): i for n, i in enumerate(features)}
        )
        self._take(features)
        if table.header and len(features) > 1:
            context.note(
                f"Input `{name}` was read from the columns {quoted(map(table.title, features))}, "
                "in this order."
            )


def _index(title: str, name: str) -> str | None:
    """The `3` of `x3`, `x_3`, `x.3` or `x[3]`."""
    title, name = _normalized(title), _normalized(name)
    if not title.startswith(name):
        return None
    bare = "" if name[-1:].isdigit() else "?"
    match = re.fullmatch(rf"[_.]{bare}([0-9]{{1,9}})|\[([0-9]{{1,9}})\]", title[len(name) :])
    return str(int(match[1] or match[2])) if match else None


@lru_cache(maxsize=4096)
def _exported(title: str) -> str:
    """Exporters write `_` for other characters and before a first digit, or append `:0`."""
    return re.sub(r"^_(?=\d)", "", re.sub(r"[\W_]+", "_", _normalized(title).removesuffix(":0")))


@lru_cache(maxsize=4096)
def _normalized(title: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", title).casefold().split())
