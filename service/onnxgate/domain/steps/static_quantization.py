"""The step that quantizes activations with fixed scales."""

from typing import Annotated, Literal

from pydantic import Field

from onnxgate.domain.base import Name
from onnxgate.domain.steps.base import FittableStep

StaticOperator = Literal[
    "Conv", "ConvTranspose", "Gemm", "MatMul", "Gather", "Relu", "Clip", "MaxPool", "AveragePool",
    "GlobalAveragePool", "Add", "Mul", "Concat", "Resize", "Sigmoid", "Softmax",
]  # fmt: skip


class QuantizeStatic(FittableStep):
    """Quantize weights and activations to 8 bits (QDQ), with ranges measured on the goldens."""

    op: Literal["quantize_static"]
    operators: Annotated[list[StaticOperator], Field(min_length=1)] = Field(
        default=["Conv", "ConvTranspose", "Gemm", "MatMul", "Gather", "Relu", "Clip", "MaxPool"]
    )
    """The operators whose weights and activations are quantized."""
    keep_nodes: list[Name] = []
    """Nodes that are left as they are. Their neighbours may still quantize a value they share."""
    activation_type: Literal["uint8", "int8"] = "uint8"
    """The type of the quantized activations. Weights are int8."""
    per_channel: bool | None = None
    """Use one scale per channel of a weight. It needs opset 13, and is the default from there."""
    reduce_range: bool = False
    """Use 7 bits for weights, which avoids saturation on x86 processors without VNNI."""
    calibration_cases: Annotated[int, Field(ge=1)] = 512
    """The most golden cases to measure. Of more, a fixed random sample is taken."""

    def in_words(self) -> str:
        return "Quantized the weights and activations to 8 bits"
