"""Shape inference for readers: what it cannot tell is left unknown."""

import onnx
from onnx import ModelProto


def with_inferred_types(model: ModelProto) -> tuple[ModelProto, str | None]:
    """A copy with the types that can be inferred, or else the model itself and the reason."""
    try:
        return onnx.shape_inference.infer_shapes(model, data_prop=True), None
    except Exception as error:  # its C++ errors arrive as many unrelated classes
        return model, " ".join(str(error).split())[:500] or type(error).__name__
