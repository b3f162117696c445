"""Run onnx.checker. The weights are read only if the graph without them fails."""

from collections.abc import Callable
from pathlib import Path

import onnx

from onnxgate_workers.engine.graph.model import OnnxModel


def checker_fault(model: OnnxModel, saved: Callable[[], Path]) -> str | None:
    """The full check's error, if any. `saved` returns the whole model's path."""
    # The skeleton hides large constants from shape inference, so confirm an error on the file.
    return _checker_error(model.proto) and _checker_error(saved())


def _checker_error(model: onnx.ModelProto | Path) -> str | None:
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
