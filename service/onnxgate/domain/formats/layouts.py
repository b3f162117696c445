"""Where a serving system expects a version's files, inside the model's own folder."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from pydantic import Field

from onnxgate.domain.base import MAX_INTEGER, Document, Label, model_name
from onnxgate.domain.errors import Invalid, NotFound, quoted
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.formats.triton import triton_config
from onnxgate.domain.versions import ServedModel

#: KServe runs ONNX models with Triton, so its layout is Triton's.
Layout = Literal["triton", "kserve", "openvino"]


class LayoutOptions(Document):
    name: Label | None = None
    """The name to serve the model under, if not its own."""
    max_batch_size: Annotated[int, Field(ge=0, le=MAX_INTEGER)] = 0
    """Above 0, Triton joins requests along the first dimension, up to this size."""


@dataclass(frozen=True)
class ModelLayout:
    name: str
    """The model's folder. The paths below are inside it."""
    files_at: str
    """The folder of the version's files. Its first segment is the version's number."""
    settings: dict[str, bytes]
    """Generated files."""
    has_fallback: bool = False
    """Whether the server turns to the next lower version if it cannot load the highest."""


def _require_known(text: str) -> None:
    if text not in get_args(Layout):
        known = quoted(get_args(Layout))
        raise NotFound("unknown_layout", f"There is no layout `{text}`. There are: {known}.")


def arrange(
    version: ServedModel, layout: str, options: LayoutOptions, extra_config: str = ""
) -> ModelLayout:
    name, number = options.name or version.model, version.version
    name = model_name(f"{name}-{version.part.name}" if version.part else name)
    _require_known(layout)
    if layout == "openvino":
        if options.max_batch_size or extra_config:
            raise Invalid("invalid_request", "A batch size and a config are for Triton only.")
        return ModelLayout(name, str(number), {}, has_fallback=True)
    # Without onnxruntime's word on the inputs with defaults, Triton might refuse them.
    signature = version.runtime_signature or version.model_copy(update={"optional_inputs": []})
    config = triton_config(name, number, signature, options.max_batch_size, version.batch_faults)
    # Triton takes a graph with external data as a folder that is named like a model's file.
    has_data_files = len(version.files) - len(version.companions) > 1
    files_at = f"{number}/{GRAPH_FILE}" if has_data_files else str(number)
    return ModelLayout(name, files_at, {"config.pbtxt": (config + extra_config).encode()})
