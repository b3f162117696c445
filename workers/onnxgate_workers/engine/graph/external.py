"""Where a tensor's external data lies. No location is trusted."""

from collections.abc import Mapping, Sized

from onnx import TensorProto

from onnxgate.domain.errors import Invalid
from onnxgate.domain.files import GRAPH_FILE, inner_path
from onnxgate_workers.engine.graph.interface import byte_count, text

_LONGEST_FILE_NAME = 255


def location(tensor: TensorProto) -> str:
    return _entries(tensor).get("location", "")


def resolve(tensor: TensorProto, files: Mapping[str, Sized]) -> tuple[str, int, int]:
    """The (path, offset, length) of a tensor's bytes among the model's files."""
    entries = _entries(tensor)
    stated = entries.get("location", "")
    subject = f"The weight `{text(tensor.name)}`"
    path = inner_path(stated)
    if path is None or not _can_stand_beside_graph(path):
        raise Invalid(
            "unsafe_path",
            f"{subject} keeps its data at `{stated}`, which leaves the model's folder or cannot "
            "be a file in it. Save the model with its data beside it.",
        )
    if path not in files:
        raise Invalid(
            "missing_external_data",
            f"{subject} keeps its data in `{stated}`, which is missing. Send a zip or tar of the "
            "model with its data files, or use `onnxgate push`, which finds them.",
        )
    numbers = [entries.get("offset") or "0", entries.get("length") or "0"]
    if not all(number.isascii() and number.isdigit() and len(number) < 20 for number in numbers):
        raise Invalid("bad_external_data", f"{subject} has an offset or length that is no number.")
    offset, length = map(int, numbers)
    length = length or byte_count(tensor)
    if offset + length > len(files[path]):
        raise Invalid(
            "bad_external_data",
            f"{subject} needs bytes {offset} to {offset + length} of `{path}`, which has only "
            f"{len(files[path])}. The file is cut off, or belongs to another model.",
        )
    return path, offset, length


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: text(entry.value) for entry in tensor.external_data}


def _can_stand_beside_graph(path: str) -> bool:
    parts = path.split("/")
    return parts[0] != GRAPH_FILE and all(len(p.encode()) <= _LONGEST_FILE_NAME for p in parts)
