"""onnx.checker's verdict, at the cost of the graph alone where that passes."""

from collections.abc import Callable
from pathlib import Path

import onnx

from onnxgate_workers.engine.graph.model import OnnxModel


def checker_fault(model: OnnxModel, saved: Callable[[], Path]) -> str | None:
    """The full check's complaint, if it has one. `saved` gives the whole model's path."""
    # The skeleton hides large constants from shape inference, so only the file can convict.
    return _complaint(model.proto) and _complaint(saved())


def _complaint(model: onnx.ModelProto | Path) -> str | None:
    try:
        onnx.checker.check_model(
            model, full_check=True, check_external_data_files=isinstance(model, Path)
        )
    except (
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
        RuntimeError,
        ValueError,
        IndexError,
    ) as error:
        return " ".join(str(error).split())[:2000] or type(error).__name__
    return None
