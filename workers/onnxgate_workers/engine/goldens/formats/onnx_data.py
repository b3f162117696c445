"""ONNX's test data, `test_data_set_N/input_K.pb`, which is also how a revision downloads."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from google.protobuf.message import DecodeError
from pydantic import ValidationError

from onnxgate.domain.signature import Port
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.pack import MANIFEST_FILE, CaseManifest
from onnxgate_workers.engine.goldens.raw import RawCase, ReadContext, bad_goldens
from onnxgate_workers.engine.values import Kind, Value, value_digest

_FILE = re.compile(r"(input|output|label|slice)_(\d{1,6})\.pb")
_CONTAINERS: tuple[Kind, ...] = ("sequence", "map", "optional")


def is_data_set(folder: str) -> bool:
    return posixpath.basename(folder).startswith("test_data_set")


def folders(files: Mapping[str, Content]) -> dict[str, dict[str, Content]]:
    found: dict[str, dict[str, Content]] = defaultdict(dict)
    for path, content in files.items():
        folder, name = posixpath.split(path)
        if _FILE.fullmatch(name) or (name == MANIFEST_FILE and is_data_set(folder)):
            found[folder][name] = content
    # Beside `test_data_set_N`, folders of other names hold data for some other purpose.
    return {folder: members for folder, members in found.items() if is_data_set(folder)} or found


def read_folder(
    folder: str, files: Mapping[str, Content], context: ReadContext
) -> Iterator[RawCase]:
    manifest = _manifest(folder, files)
    case = RawCase(
        manifest.name,
        generated=manifest.generated,
        rows=manifest.row_names(),
        unlabelled=manifest.unlabelled_masks(),
        titles=manifest.titles,
    )
    roles: dict[str, tuple[dict[Any, Any], list[Kind]]] = {
        "input": (case.inputs, manifest.inputs or _kinds(context.signature.inputs)),
        "output": (case.outputs, manifest.outputs or _kinds(context.signature.outputs)),
        "label": (case.labels, manifest.labels),
        "slice": (case.slices, manifest.slices),
    }
    for file in sorted(files):
        if match := _FILE.fullmatch(file):
            (values, kinds), position = roles[match[1]], int(match[2])
            path = posixpath.join(folder, file)
            kind = kinds[position] if position < len(kinds) else "tensor"
            name, value = _read(path, files[file], kind, partial(manifest.deserialize, position))
            earlier = values.setdefault(name or position, value)
            if earlier is not value and value_digest(earlier) != value_digest(value):
                raise bad_goldens(f"`{path}` gives `{name}` other values than a file before it.")
    yield case


def _manifest(folder: str, files: Mapping[str, Content]) -> CaseManifest:
    if MANIFEST_FILE not in files:
        return CaseManifest(name=folder or "case_0")
    path = posixpath.join(folder, MANIFEST_FILE)
    try:
        manifest = CaseManifest.model_validate_json(files[MANIFEST_FILE].read())
    except ValidationError:
        raise bad_goldens(f"`{path}` is damaged. Download the revision again.") from None
    for role, kinds in manifest.kinds().items():
        for file in (f"{role}_{position}.pb" for position in range(len(kinds))):
            if file not in files:
                raise bad_goldens(f"`{path}` lists `{file}`, which is missing.")
    return manifest


def _read(
    path: str, content: Content, kind: Kind, deserialize: Callable[[bytes, Kind], tuple[str, Value]]
) -> tuple[str, Value]:
    try:
        name, value = deserialize(content.read(), kind)
    except (DecodeError, ValueError, TypeError, LookupError) as error:
        raise bad_goldens(f"`{path}` is cut off or is not a valid {kind}: {error}.") from None
    # Protobuf hands over bytes where a string field is not UTF-8.
    return name if isinstance(name, str) else repr(name), value


def _kinds(ports: Sequence[Port]) -> list[Kind]:
    return [next((k for k in _CONTAINERS if port.dtype.startswith(k)), "tensor") for port in ports]
