"""The stored form of a golden revision: a zip of ONNX test data, read one case at a time.

Each `test_data_set_N/` holds `input_K.pb`, `output_K.pb` and `label_K.pb`, and a `case.json` with
the case's name, where it came from and which kind of value each file holds. A block is one such
folder, whose values are a batch. Slices are in `slice_K.pb`.
"""

import hashlib
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TypeGuard, TypeVar
from uuid import uuid4

import numpy as np
from pydantic import Field

from onnxgate.domain.base import Record
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate.domain.signature import Port
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.columns import as_text, row_of, rows_of, tensors_in
from onnxgate_workers.engine.goldens.zipmap_files import deserialize_scores, serialize_scores
from onnxgate_workers.engine.values import (
    Array,
    Kind,
    Value,
    Values,
    deserialize,
    kind_of,
    serialize,
    value_digest,
)

T = TypeVar("T")
MANIFEST_FILE = "case.json"
ROLES = ("input", "output", "label", "slice")
_BYTES_PER_OBJECT = 200
_TABLE_FIELDS = ("slices", "titles", "rows", "unlabelled", "classes")


@dataclass(frozen=True)
class GoldenCase:
    """One case, or a block: many rows of a table, each of which counts as a case.

    `columns.py` describes a block's values. A model may not be able to run a block in one piece.
    """

    name: str
    inputs: Values = field(default_factory=dict)
    outputs: Values = field(default_factory=dict)
    labels: Values = field(default_factory=dict)
    """By output name, or under `*` for any output that a rule compares with labels."""
    generated: bool = False
    recorded: dict[str, int] = field(default_factory=dict)
    """For each expected output that was recorded, the version that gave it."""
    slices: dict[str, Array] = field(default_factory=dict)
    """Columns that are no input: a vector with one value per row, or one value for all."""
    rows: Array | None = None
    """In a block, the name of each row."""
    unlabelled: dict[str, Array] = field(default_factory=dict)
    """In a block, a mask of the rows whose entry in `labels` only fills a gap."""
    titles: dict[str, list[str]] = field(default_factory=dict)
    """For an input that was read from a table, the names of its columns there."""

    @property
    def count(self) -> int:
        """How many cases this stands for."""
        return 1 if self.rows is None else len(self.rows)

    @property
    def is_ragged(self) -> bool:
        """Whether this is a block with an output whose rows could not be joined."""
        return self.rows is not None and any(isinstance(v, list) for v in self.outputs.values())

    @property
    def memory_bytes(self) -> int:
        """An estimate, which counts Python's objects too."""
        parts: tuple[Mapping[str, Value], ...] = self.inputs, self.outputs, self.labels, self.slices
        tensors = [each for part in parts for value in part.values() for each in tensors_in(value)]
        objects = 1 + len(tensors) + self.count
        return sum(tensor.nbytes for tensor in tensors) + objects * _BYTES_PER_OBJECT

    def for_judging(self) -> "GoldenCase":
        """The case with only those of its inputs that a policy can slice by."""
        inputs = self.inputs.items()
        return replace(self, inputs={n: v for n, v in inputs if n in self.titles or _is_column(v)})

    def fits(self, ports: Iterable[Port]) -> bool:
        """Whether the ports accept the shapes of the inputs that the case has."""
        inputs = self.inputs if self.rows is None else self.row(0).inputs
        values = ((port, inputs.get(port.name)) for port in ports)
        return all(port.accepts(v.shape) for port, v in values if isinstance(v, np.ndarray))

    def row_name(self, index: int) -> str:
        """The name of the case that holds the values at this index of the first axis."""
        return self.name if self.rows is None else str(self.rows[index])

    def row(self, index: int) -> "GoldenCase":
        """One row of a block, as a case that the model can run."""
        gaps = {name for name, mask in self.unlabelled.items() if mask[index]}
        return replace(
            self,
            name=self.row_name(index),
            inputs={name: row_of(column, index) for name, column in self.inputs.items()},
            outputs={name: row_of(column, index) for name, column in self.outputs.items()},
            labels={n: row_of(column, index) for n, column in self.labels.items() if n not in gaps},
            slices={name: column[index, ...] for name, column in self.slices.items()},
            rows=None,
            unlabelled={},
        )

    def take(self, indices: Array) -> "GoldenCase":
        """Some rows of a block, as a block."""
        assert self.rows is not None
        return replace(
            self,
            inputs={name: rows_of(column, indices) for name, column in self.inputs.items()},
            outputs={name: rows_of(column, indices) for name, column in self.outputs.items()},
            labels={name: rows_of(column, indices) for name, column in self.labels.items()},
            slices={name: column[indices] for name, column in self.slices.items()},
            rows=self.rows[indices],
            unlabelled={name: mask[indices] for name, mask in self.unlabelled.items()},
        )

    def labels_for(self, output: str) -> tuple[Value, Array | None]:
        """An output's labels, and the indices of their rows if only some of a block's have one."""
        key = output if output in self.labels else ANY_OUTPUT
        labels, gaps = self.labels.get(key), self.unlabelled.get(key)
        if gaps is None:
            return labels, None
        if key != ANY_OUTPUT and ANY_OUTPUT in self.labels:
            labels = np.where(gaps, np.asarray(self.labels[ANY_OUTPUT]), np.asarray(labels))
            gaps = gaps & self.unlabelled.get(ANY_OUTPUT, False)
        indices = np.flatnonzero(~gaps)
        return (rows_of(labels, indices), indices) if indices.size else (None, None)

    def slice_names(self) -> list[str]:
        return list(dict(self._slice_columns()))

    def slice_values(self, name: str) -> Array | None:
        """A column or an input as text: one value per row, or a single one for the whole case."""
        found = (as_text(column) for title, column in self._slice_columns() if title == name)
        return next(found, None)

    def _slice_columns(self) -> Iterator[tuple[str, Array]]:
        yield from self.slices.items()
        for name, value in self.inputs.items():
            if _is_column(value):
                yield name, value.reshape(value.shape[:1])
        for name, titles in self.titles.items():
            value = self.inputs.get(name)
            if isinstance(value, np.ndarray):
                yield from zip(titles, value.reshape(-1, len(titles)).T, strict=True)

    def renamed(self, names: Pairing) -> "GoldenCase":
        """The case in another version's names, without the tensors that it lacks."""
        return replace(
            self,
            inputs=_rekeyed(self.inputs, names.inputs),
            outputs=_rekeyed(self.outputs, names.outputs),
            labels=_rekeyed(self.labels, names.outputs | {ANY_OUTPUT: ANY_OUTPUT}),
            recorded=_rekeyed(self.recorded, names.outputs),
            titles=_rekeyed(self.titles, names.inputs),
            unlabelled=_rekeyed(self.unlabelled, names.outputs | {ANY_OUTPUT: ANY_OUTPUT}),
        )

    def inputs_digest(self) -> bytes:
        digest = hashlib.sha256()
        for name in sorted(self.inputs):
            digest.update(name.encode() + value_digest(self.inputs[name]))
        return digest.digest()


def one_by_one(cases: Iterable[GoldenCase]) -> Iterator[GoldenCase]:
    """The cases with each block split into its rows."""
    for case in cases:
        yield from [case] if case.rows is None else map(case.row, range(case.count))


def first_cases(cases: Iterable[GoldenCase], count: int) -> list[GoldenCase]:
    """A few cases that can be fed to the model as they are."""
    return list(islice(one_by_one(cases), count))


def paired(
    cases: Iterable[GoldenCase], results: Iterable[GoldenCase]
) -> Iterator[tuple[GoldenCase, GoldenCase]]:
    """Each case with its result. A block is split if the outputs of its rows cannot be joined."""
    for case, result in zip(cases, results, strict=True):
        if case.is_ragged or result.is_ragged:
            yield from zip(one_by_one([case]), one_by_one([result]), strict=True)
        else:
            yield case, result


class CaseManifest(Record):
    name: str
    generated: bool = False
    recorded: dict[str, int] = {}
    inputs: list[Kind] = []
    outputs: list[Kind] = []
    labels: list[Kind] = []
    slices: list[Kind] = []
    titles: dict[str, list[str]] = {}
    rows: Annotated[list[str], Field(min_length=1)] | None = None
    """In a block, the name of each row."""
    unlabelled: dict[str, list[int]] = {}
    """In a block, the rows whose entry in each file of labels only fills a gap."""
    classes: dict[int, list[int] | list[str]] = {}
    """In a block, the keys of each output that is a sequence of maps, by its position."""

    def kinds(self) -> dict[str, list[Kind]]:
        """By the role that a file's name starts with."""
        return dict(zip(ROLES, (self.inputs, self.outputs, self.labels, self.slices), strict=True))

    def row_names(self) -> Array | None:
        return None if self.rows is None else np.array(self.rows, object)

    def unlabelled_masks(self) -> dict[str, Array]:
        rows = np.arange(len(self.rows or ()))
        return {name: np.isin(rows, indices) for name, indices in self.unlabelled.items()}

    def deserialize(self, position: int, data: bytes, kind: Kind) -> tuple[str, Any]:
        """The name and the value of one of the case's files."""
        if self.rows and kind == "sequence":
            return deserialize_scores(data, self.classes[position], len(self.rows))
        return deserialize(data, kind)


def write_pack(cases: Iterable[GoldenCase], scratch: Path) -> Path:
    """Equal cases give equal bytes."""
    path = scratch / uuid4().hex
    storable = (
        each for case in cases for each in (one_by_one([case]) if case.is_ragged else [case])
    )
    with zipfile.ZipFile(path, "w") as pack:
        for number, case in enumerate(storable):
            for name, data in _files(case):
                pack.writestr(zipfile.ZipInfo(f"test_data_set_{number}/{name}"), data)
    return path


def read_pack(content: Content) -> Iterator[GoldenCase]:
    with zipfile.ZipFile(content.open()) as pack:
        yield from cases_in(pack)


def cases_in(pack: zipfile.ZipFile) -> Iterator[GoldenCase]:
    for entry in pack.namelist():
        folder, _, name = entry.partition("/")
        if name == MANIFEST_FILE:
            yield _read_case(pack, folder, CaseManifest.model_validate_json(pack.read(entry)))


def _files(case: GoldenCase) -> Iterator[tuple[str, bytes]]:
    def is_scores(value: Value) -> TypeGuard[dict[Any, Value]]:
        return case.rows is not None and isinstance(value, dict)

    outputs = list(case.outputs.values())
    manifest = CaseManifest(
        name=case.name,
        generated=case.generated,
        recorded=case.recorded,
        inputs=[kind_of(value) for value in case.inputs.values()],
        outputs=["sequence" if is_scores(value) else kind_of(value) for value in outputs],
        labels=[kind_of(value) for value in case.labels.values()],
        slices=[kind_of(value) for value in case.slices.values()],
        titles=case.titles,
        rows=None if case.rows is None else case.rows.tolist(),
        unlabelled={name: np.flatnonzero(mask).tolist() for name, mask in case.unlabelled.items()},
        classes={index: sorted(value) for index, value in enumerate(outputs) if is_scores(value)},
    )
    unused = {key for key in _TABLE_FIELDS if not getattr(manifest, key)}
    yield MANIFEST_FILE, manifest.model_dump_json(exclude=unused).encode()
    parts: tuple[Mapping[str, Value], ...] = (case.inputs, case.outputs, case.labels, case.slices)
    for role, values in zip(ROLES, parts, strict=True):
        for index, (name, value) in enumerate(values.items()):
            data = serialize_scores(name, value) if is_scores(value) else serialize(name, value)
            yield f"{role}_{index}.pb", data


def _read_case(pack: zipfile.ZipFile, folder: str, manifest: CaseManifest) -> GoldenCase:
    def read(role: str, index: int, kind: Kind) -> tuple[str, Any]:
        return manifest.deserialize(index, pack.read(f"{folder}/{role}_{index}.pb"), kind)

    inputs, outputs, labels, slices = (
        dict(read(role, index, kind) for index, kind in enumerate(kinds))
        for role, kinds in manifest.kinds().items()
    )
    return GoldenCase(
        manifest.name,
        inputs,
        outputs,
        labels,
        manifest.generated,
        manifest.recorded,
        slices,
        manifest.row_names(),
        manifest.unlabelled_masks(),
        manifest.titles,
    )


def _is_column(value: Value) -> TypeGuard[Array]:
    return isinstance(value, np.ndarray) and all(size == 1 for size in value.shape[1:])


def _rekeyed(values: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    return {names[name]: value for name, value in values.items() if name in names}
