"""Steps that rewrite a whole model: its operators, its format or its precision."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from onnxgate.domain.base import Name
from onnxgate.domain.steps.base import BaseStep, Effect

FormatVersion = Annotated[int, Field(strict=True, ge=1, le=1000)]
QuantizedOperator = Literal["MatMul", "Gather", "Conv", "LSTM", "Attention"]


class Simplify(BaseStep):
    """Fold constants, and remove nodes that do nothing, such as redundant Casts and Identities."""

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["simplify"]

    def in_words(self) -> str:
        return "Simplified the graph"


class ConvertOpset(BaseStep):
    """Rewrite the standard operators for another opset, keeping their meaning.

    Local functions are inlined, and the IR version rises if the opset needs that.
    """

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["convert_opset"]
    version: FormatVersion
    """The opset of the standard domain."""

    def in_words(self) -> str:
        return f"Converted to opset {self.version}"


class SetIrVersion(BaseStep):
    """Declare another version of the file format, if the model uses nothing that it lacks."""

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["set_ir_version"]
    version: FormatVersion
    """The IR version."""

    def in_words(self) -> str:
        return f"Set the IR version to {self.version}"


class ToFloat16(BaseStep):
    """Store and compute float32 values as float16. Inputs and outputs keep their types."""

    effect: ClassVar[Effect] = Effect.CHANGES
    op: Literal["to_float16"]
    keep_operators: list[Name] = []
    """Operators that stay in float32, besides those that have no float16 form."""
    keep_nodes: list[Name] = []
    """Nodes that stay in float32."""

    def in_words(self) -> str:
        return "Converted to float16"


class QuantizeDynamic(BaseStep):
    """Store weights as 8-bit integers, and quantize activations as the model runs."""

    effect: ClassVar[Effect] = Effect.CHANGES
    op: Literal["quantize_dynamic"]
    operators: Annotated[list[QuantizedOperator], Field(min_length=1)] = Field(
        default=["MatMul", "Gather", "LSTM", "Attention"]
    )
    """The operators whose weights are quantized. `MatMul` covers Gemm."""
    keep_nodes: list[Name] = []
    """Nodes that stay in float32."""
    weight_type: Literal["int8", "uint8"] = "int8"
    """The type of the quantized weights."""
    per_channel: bool = False
    """One scale for each channel, not one for each weight tensor."""
    reduce_range: bool = False
    """Use 7 bits, which keeps x86 processors without VNNI from saturating."""

    def in_words(self) -> str:
        return f"Quantized the weights to {self.weight_type}"
