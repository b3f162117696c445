"""The stored form of a golden revision: a zip of ONNX test data, read one case at a time.

Each `test_data_set_N/` holds `input_K.pb`, `output_K.pb` and `label_K.pb`, and a `case.json` with
the case's name, where it came from and which kind of value each file holds.
"""

import hashlib
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from onnxgate.domain.base import Record
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.values import (
    Kind,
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
    name: str
    inputs: Values = field(default_factory=dict)
    outputs: Values = field(default_factory=dict)
    labels: Values = field(default_factory=dict)
    """By output name, or under `*` for any output that a rule compares with labels."""
    generated: bool = False
    recorded: dict[str, int] = field(default_factory=dict)
    """For each expected output that was recorded, the version that gave it."""

    def renamed(self, names: Pairing) -> "GoldenCase":
        """The case in another version's names, without the tensors that it lacks."""
        return replace(
            self,
            inputs=_rekeyed(self.inputs, names.inputs),
            outputs=_rekeyed(self.outputs, names.outputs),
            labels=_rekeyed(self.labels, names.outputs | {ANY_OUTPUT: ANY_OUTPUT}),
            recorded=_rekeyed(self.recorded, names.outputs),
        )

    def inputs_digest(self) -> bytes:
        digest = hashlib.sha256()
        for name in sorted(self.inputs):
            digest.update(name.encode() + value_digest(self.inputs[name]))
        return digest.digest()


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
