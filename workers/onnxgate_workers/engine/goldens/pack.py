"""The stored form of a golden revision: a zip of ONNX test data, read one case at a time.

Each `test_data_set_N/` holds `input_K.pb`, `output_K.pb` and `label_K.pb`, and a `case.json` with
the case's name, where it came from and which kind of value each file holds.
"""

import hashlib
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

import numpy as np

from onnxgate.domain.base import Record
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.columns import as_text, row_of, rows_of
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

    @property
    def count(self) -> int:
        """How many cases this stands for."""
        return 1 if self.rows is None else len(self.rows)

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
        return [name for name, _ in self._slice_columns()]

    def slice_values(self, name: str) -> Array | None:
        """A column or an input as text: one value per row, or a single one for the whole case."""
        found = (as_text(column) for title, column in self._slice_columns() if title == name)
        return next(found, None)

    def _slice_columns(self) -> Iterator[tuple[str, Array]]:
        yield from self.slices.items()
        for name, value in self.inputs.items():
            if isinstance(value, np.ndarray) and all(size == 1 for size in value.shape[1:]):
                yield name, value.reshape(value.shape[:1])

    def renamed(self, names: Pairing) -> "GoldenCase":
        """The case in another version's names, without the tensors that it lacks."""
        return replace(
            self,
            inputs=_rekeyed(self.inputs, names.inputs),
            outputs=_rekeyed(self.outputs, names.outputs),
            labels=_rekeyed(self.labels, names.outputs | {ANY_OUTPUT: ANY_OUTPUT}),
            recorded=_rekeyed(self.recorded, names.outputs),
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
        columns = (*case.outputs.values(), *result.outputs.values())
        if case.rows is not None and any(isinstance(column, list) for column in columns):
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


def write_pack(cases: Iterable[GoldenCase], scratch: Path) -> Path:
    """Equal cases give equal bytes."""
    path = scratch / uuid4().hex
    with zipfile.ZipFile(path, "w") as pack:
        for number, case in enumerate(cases):
            folder = f"test_data_set_{number}"
            manifest = CaseManifest(
                name=case.name,
                generated=case.generated,
                recorded=case.recorded,
                inputs=[kind_of(value) for value in case.inputs.values()],
                outputs=[kind_of(value) for value in case.outputs.values()],
                labels=[kind_of(value) for value in case.labels.values()],
            )
            pack.writestr(zipfile.ZipInfo(f"{folder}/{MANIFEST_FILE}"), manifest.model_dump_json())
            roles = {"input": case.inputs, "output": case.outputs, "label": case.labels}
            for role, values in roles.items():
                for index, (name, value) in enumerate(values.items()):
                    entry = zipfile.ZipInfo(f"{folder}/{role}_{index}.pb")
                    pack.writestr(entry, serialize(name, value))
    return path


def read_pack(content: Content) -> Iterator[GoldenCase]:
    with zipfile.ZipFile(content.open()) as pack:
        for entry in pack.namelist():
            folder, _, name = entry.partition("/")
            if name == MANIFEST_FILE:
                manifest = CaseManifest.model_validate_json(pack.read(entry))
                yield GoldenCase(
                    manifest.name,
                    _read_values(pack, f"{folder}/input", manifest.inputs),
                    _read_values(pack, f"{folder}/output", manifest.outputs),
                    _read_values(pack, f"{folder}/label", manifest.labels),
                    manifest.generated,
                    manifest.recorded,
                )


def _read_values(pack: zipfile.ZipFile, prefix: str, kinds: list[Kind]) -> Values:
    return dict(deserialize(pack.read(f"{prefix}_{i}.pb"), kind) for i, kind in enumerate(kinds))


def _rekeyed(values: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    return {names[name]: value for name, value in values.items() if name in names}
