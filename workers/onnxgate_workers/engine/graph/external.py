"""Find a tensor's external data. No location is trusted."""

from collections.abc import Mapping, Sized

from onnx import TensorProto

from onnxgate.domain.errors import Invalid
from onnxgate.domain.files import GRAPH_FILE, inner_path
from onnxgate_workers.engine.graph.interface import byte_count, text

_MAX_FILE_NAME_BYTES = 255


def location(tensor: TensorProto) -> str:
    return _entries(tensor).get("location", "")


def resolve(tensor: TensorProto, files: Mapping[str, Sized]) -> tuple[str, int, int]:
    """The (path, offset, length) of a tensor's bytes among the model's files."""
    entries = _entries(tensor)
    stated = entries.get("location", "")
    label = f"The weight `{text(tensor.name)}`"
    path = inner_path(stated)
    if path is None or not _is_valid_data_path(path):
        raise Invalid(
            "unsafe_path",
            f"{label} keeps its data at `{stated}`, which leaves the model's folder or cannot "
            "be a file in it. Save the model with its data beside it.",
        )
    if path not in files:
        raise Invalid(
            "missing_external_data",
            f"{label} keeps its data in `{stated}`, which is missing. Send a zip or tar of the "
            "model with its data files, or use `onnxgate push`, which finds them.",
        )
    numbers = [entries.get("offset") or "0", entries.get("length") or "0"]
    if not all(number.isascii() and number.isdigit() and len(number) < 20 for number in numbers):
        raise Invalid("bad_external_data", f"{label} has an offset or length that is not a number.")
    offset, length = map(int, numbers)
    length = length or byte_count(tensor)
    if offset + length > len(files[path]):
        raise Invalid(
            "bad_external_data",
            f"{label} needs bytes {offset} to {offset + length} of `{path}`, which has only "
            f"{len(files[path])}. The file is cut off, or belongs to another model.",
        )
    return path, offset, length


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: text(entry.value) for entry in tensor.external_data}


def _is_valid_data_path(path: str) -> bool:
    parts = path.split("/")
    return parts[0] != GRAPH_FILE and all(len(p.encode()) <= _MAX_FILE_NAME_BYTES for p in parts)
