"""The step that converts a model to float16."""

from typing import Literal

from onnxgate.domain.base import Name
from onnxgate.domain.steps.base import FittableStep


class ToFloat16(FittableStep):
    """Store and compute float32 values as float16. Inputs and outputs keep their types.

    Arithmetic on sizes, such as a Resize's scales, stays in float32.
    """

    op: Literal["to_float16"]
    keep_operators: list[Name] = []
    """Operators that stay in float32, in addition to those that do not support float16."""
    keep_nodes: list[Name] = []
    """Nodes that stay in float32, with the values between them: names, outputs or patterns."""

    def in_words(self) -> str:
        return "Converted to float16"
