"""The tables that callers depend on: those in a model's metadata, and those that inputs index."""

import ast
import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping

from onnxgate.domain.base import Record
from onnxgate.domain.patterns import matches

#: An output may have this many more columns than classes: a blank, or the corners of a box.
_MAX_EXTRA_COLUMNS = 5
#: With fewer entries, a sentence with commas could be taken for a table.
_MIN_CERTAIN_ENTRIES = 10
_TABLE_KEY = re.compile(
    r"label|class|names|vocab|char|alphabet|token|categor|symbol", re.IGNORECASE
)
_SEPARATORS = (r"\r?\n", r"\s*,\s*", r"\s*;\s*", r"\t", r"\|")
_MAX_LITERAL_LENGTH = 2**21


class LookupTables(Record):
    metadata: dict[str, str] = {}
    """A digest of each entry. That of a table is the same however it is written."""
    class_tables: dict[str, int] = {}
    """The length of each entry that has about as many items as a dimension of an output."""
    index_rows: dict[str, int] = {}
    """By input, the rows of the table that it indexes."""


def lookup_tables(
    metadata: Mapping[str, str], sizes: Collection[int], index_rows: Mapping[str, int]
) -> LookupTables:
    """`sizes` are the fixed dimensions of the outputs."""
    tables = LookupTables(index_rows=dict(index_rows))
    for key, text in metadata.items():
        items = _class_table(key, text, sizes)
        if items:
            tables.class_tables[key] = len(items)
        tables.metadata[key] = hashlib.sha256(json.dumps(items or text).encode()).hexdigest()[:16]
    return tables


def table_breaks(
    served: LookupTables, candidate: LookupTables, named: Collection[str]
) -> Iterator[str]:
    """Yield each table that callers of `served` would miss. `named` is `contract.metadata`."""
    for key, digest in served.metadata.items():
        if key in served.class_tables or any(matches(pattern, key) for pattern in named):
            if key not in candidate.metadata:
                yield f"the table `{key}` in the metadata is removed"
            elif candidate.metadata[key] != digest:
                yield f"the table `{key}` in the metadata has other entries, or another order"
    for name, rows in served.index_rows.items():
        if (left := candidate.index_rows.get(name, rows)) < rows:
            yield f"input `{name}` indexes a table of {left:,} rows, and no longer of {rows:,}"


def _class_table(key: str, text: str, sizes: Collection[int]) -> list[str] | None:
    is_named = bool(_TABLE_KEY.search(key))
    for items, is_numbered in _readings(text, is_named):
        if is_named or is_numbered or len(items) >= _MIN_CERTAIN_ENTRIES:
            slack = max(_MAX_EXTRA_COLUMNS, len(items) // 50)
            fits = any(-1 <= size - len(items) <= slack for size in sizes if size > 1)
        else:
            fits = len(items) in sizes and not any(re.search(r"[\s\d]", item) for item in items)
        if fits and len(items) > 1:
            return items
    return None


def _readings(text: str, is_named: bool) -> Iterator[tuple[list[str], bool]]:
    """Each way to read a text as a list, and whether the text numbers its items."""
    match _literal(text):
        case list(items) | tuple(items):
            if is_named or all(isinstance(item, str) for item in items):
                yield [str(item) for item in items], False
        case dict(entries):
            for pairs in (entries.items(), ((number, item) for item, number in entries.items())):
                numbered = {str(number): str(item) for number, item in pairs}
                if numbered.keys() == set(map(str, range(len(entries)))):
                    yield [numbered[str(number)] for number in range(len(entries))], True
        case _:
            text = text.removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")
            for separator in _SEPARATORS:
                yield re.split(separator, text), False
            if is_named:
                yield from ((text.split(), False), (list(text), False))


def _literal(text: str) -> object:
    """JSON, or what Python's `str` gives for a list or a dict, as Ultralytics writes its names."""
    if text.lstrip()[:1] in ("[", "{", "(") and len(text) <= _MAX_LITERAL_LENGTH:
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(text.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return None
