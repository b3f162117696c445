"""Steps that store weights as 8-bit integers."""

from typing import Annotated, Literal

from pydantic import Field

from onnxgate.domain.base import Name
from onnxgate.domain.steps.base import FittableStep

QuantizedOperator = Literal["MatMul", "Gather", "Conv", "LSTM", "Attention"]


class QuantizeDynamic(FittableStep):
    """Store weights as 8-bit integers, and quantize activations at run time."""

    op: Literal["quantize_dynamic"]
    operators: Annotated[list[QuantizedOperator], Field(min_length=1)] = Field(
        default=["MatMul", "Gather", "LSTM", "Attention"]
    )
    """The operators whose weights are quantized. `MatMul` covers Gemm."""
    keep_nodes: list[Name] = []
    """Nodes that stay in float32: names, outputs or patterns."""
    weight_type: Literal["int8", "uint8"] = "int8"
    """The type of the quantized weights."""
    per_channel: bool = False
    """Use one scale per channel instead of one per weight tensor."""
    reduce_range: bool = False
    """Use 7 bits, which avoids saturation on x86 processors without VNNI."""

    def in_words(self) -> str:
        return f"Quantized the weights to {self.weight_type}"
