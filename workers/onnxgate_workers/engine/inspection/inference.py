"""Shape inference that never fails: what it cannot infer stays unknown."""

from collections.abc import Iterator

import onnx
from onnx import ModelProto, TensorShapeProto


def with_inferred_types(model: ModelProto) -> tuple[ModelProto, str | None]:
    """A copy with the types that can be inferred, or else the model itself and the reason."""
    try:
        return onnx.shape_inference.infer_shapes(
            _without_negative_dimensions(model), data_prop=True
        ), None
    except Exception as error:  # its C++ errors arrive as many unrelated classes
        return model, " ".join(str(error).split())[:500] or type(error).__name__


def _without_negative_dimensions(model: ModelProto) -> ModelProto:
    """With no dimension of -1, which inference would calculate with as if it were a size."""
    if not any(True for _ in _negative_dimensions(model)):
        return model
    copy = ModelProto()
    copy.CopyFrom(model)
    for dimension in _negative_dimensions(copy):
        dimension.ClearField("dim_value")
    return copy


def _negative_dimensions(model: ModelProto) -> Iterator[TensorShapeProto.Dimension]:
    for value in (*model.graph.input, *model.graph.value_info, *model.graph.output):
        yield from (dim for dim in value.type.tensor_type.shape.dim if dim.dim_value < 0)
