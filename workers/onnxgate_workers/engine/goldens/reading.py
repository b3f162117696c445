"""Read golden files, told apart by content, into cases that are not yet fitted to a model."""

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from onnxgate.domain.documents import parse_json
from onnxgate.domain.errors import Invalid, TooLarge, byte_size, quoted
from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate.domain.signature import Port, Signature
from onnxgate_workers.engine.archives import Unpacker, by_path, is_archive
from onnxgate_workers.engine.calls import Bench
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.lookalikes import archive_lookalike, lookalike
from onnxgate_workers.engine.values import Kind, deserialize

_TEST_DATA_FILE = re.compile(r"(input|output|label)_(\d{1,6})\.pb")
_FORMATS = "Send an .npz, a zip or tar of .npz files or of ONNX test data, or JSON."


@dataclass
class RawCase:
    """Values by name, or by position where the file gives them none."""

    name: str
    inputs: dict[str | int, Any] = field(default_factory=dict)
    outputs: dict[str | int, Any] = field(default_factory=dict)
    labels: dict[str | int, Any] = field(default_factory=dict)
    unsorted: dict[str, Any] = field(default_factory=dict)
    """Values for which only the signature can tell whether they are inputs."""


def bad_goldens(detail: str) -> Invalid:
    return Invalid("bad_goldens", detail)


def read_cases(upload: Content, signature: Signature, bench: Bench) -> Iterator[RawCase]:
    if not len(upload):
        raise bad_goldens(f"The golden file is empty. {_FORMATS}")
    if not is_archive(upload):
        yield from _json_cases(upload, bench)
        return
    unpacker = Unpacker(bench.machine.limits, bench.scratch)
    entries = unpacker.unpack(upload)
    if entries and all(name.endswith(".npy") for name in entries):
        yield _npz_case("case_0", entries)
        return
    files = by_path(entries)
    archives = sorted((path for path in files if path.lower().endswith(".npz")), key=_natural)
    for path in archives:
        yield _npz_case(posixpath.basename(path)[:-4], unpacker.unpack(files[path]))
    data_sets = _data_sets(files)
    for folder in sorted(data_sets, key=_natural):
        yield _test_data_case(posixpath.basename(folder) or "case_0", data_sets[folder], signature)
    if not archives and not data_sets:
        kind = archive_lookalike(files)
        found = f"It looks like {kind}" if kind else f"Its files are: {quoted(files)}"
        raise bad_goldens(f"The archive holds no golden case. {found}. {_FORMATS}")


def _npz_case(name: str, entries: Mapping[str, Content]) -> RawCase:
    arrays = {}
    for entry, content in entries.items():
        key = entry.removesuffix(".npy")
        try:
            arrays[key] = np.lib.format.read_array(io.BytesIO(content.read()), allow_pickle=False)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise bad_goldens(f"`{key}` of case `{name}` is no .npy array: {error}") from None
            raise bad_goldens(
                f"`{key}` of case `{name}` is an object array, which is stored as a pickle, and "
                "pickles are never loaded. Save text as np.array(values, dtype=str)."
            ) from None
    return RawCase(name, unsorted=arrays)


def _data_sets(files: Mapping[str, Content]) -> dict[str, dict[tuple[str, int], Content]]:
    folders: dict[str, dict[tuple[str, int], Content]] = defaultdict(dict)
    for path, content in files.items():
        folder, name = posixpath.split(path)
        if match := _TEST_DATA_FILE.fullmatch(name):
            folders[folder][match[1], int(match[2])] = content
    # Beside `test_data_set_N`, folders of other names hold data for some other purpose.
    standard = {f: v for f, v in folders.items() if posixpath.basename(f).startswith("test_data")}
    return standard or folders


def _test_data_case(
    name: str, files: Mapping[tuple[str, int], Content], signature: Signature
) -> RawCase:
    case = RawCase(name)
    roles: dict[str, tuple[dict[str | int, Any], Sequence[Port]]] = {
        "input": (case.inputs, signature.inputs),
        "output": (case.outputs, signature.outputs),
        "label": (case.labels, []),
    }
    for (role, position), content in sorted(files.items()):
        values, ports = roles[role]
        kind = _kind(ports[position].dtype) if position < len(ports) else "tensor"
        try:
            key, value = deserialize(content.read(), kind)
        except (DecodeError, ValueError, TypeError, KeyError) as error:
            raise bad_goldens(f"`{name}/{role}_{position}.pb` is no {kind}: {error}.") from None
        values[key or position] = value
    return case


def _kind(dtype: str) -> Kind:
    kinds: tuple[Kind, ...] = ("sequence", "map", "optional")
    return next((kind for kind in kinds if dtype.startswith(kind)), "tensor")


def _json_cases(upload: Content, bench: Bench) -> Iterator[RawCase]:
    kind = lookalike(upload[:512].replace(b"\0", b"").lstrip(b"\xff\xfe"))
    if kind != "a JSON document":
        raise bad_goldens(f"The golden file looks like {kind or 'no known format'}. {_FORMATS}")
    if len(upload) > (most := bench.machine.limits.max_json_bytes):
        raise TooLarge(
            "json_too_large",
            f"The JSON is {byte_size(len(upload))}, and ONNXGATE_MAX_JSON_BYTES allows "
            f"{byte_size(most)}. Send the cases as .npz files in a zip.",
        )
    document = parse_json(upload.read(), "the golden file")
    cases = document.get("cases") if isinstance(document, dict) else None
    if not isinstance(cases, list):
        raise bad_goldens('JSON goldens are {"cases": [{"name", "inputs", "outputs"}]}.')
    for number, case in enumerate(cases):
        yield _json_case(number, case)


def _json_case(number: int, case: Any) -> RawCase:
    if not isinstance(case, dict) or not isinstance(case.get("inputs"), dict):
        raise bad_goldens(f'Case {number} of the JSON has no "inputs" object.')
    if unknown := case.keys() - {"name", "inputs", "outputs", "labels"}:
        raise bad_goldens(f"Case {number} of the JSON has the unknown key {quoted(unknown)}.")
    outputs, labels = case.get("outputs") or {}, case.get("labels")
    if not isinstance(outputs, dict):
        raise bad_goldens(f'"outputs" of case {number} must be an object keyed by output name.')
    if not isinstance(labels, dict):
        labels = {} if labels is None else {ANY_OUTPUT: labels}
    return RawCase(str(case.get("name") or f"case_{number}"), case["inputs"], outputs, labels)


def _natural(path: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]
