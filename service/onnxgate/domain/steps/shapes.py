"""Steps that change the shapes that a model declares."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from onnxgate.domain.base import Label, Name
from onnxgate.domain.errors import quoted
from onnxgate.domain.steps.base import BaseStep, Effect
from onnxgate.domain.steps.literals import Size


class SetShapes(BaseStep):
    """Make input and output dimensions fixed, dynamic or named, and infer the other shapes.

    Where a fixed size changes, the model must run at the new one. For the batch dimension, use
    `dynamic_batch`.
    """

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["set_shapes"]
    shapes: dict[Name, list[Size | Label | None]] = {}
    """Input or output → its shape. A dimension is a size, a name, or null for unknown."""
    dimensions: dict[Name, Size | Label] = {}
    """A named dimension → its size or its new name, wherever it occurs."""

    @model_validator(mode="after")
    def _sets_something(self) -> Self:
        if not self.shapes and not self.dimensions:
            raise ValueError("give `shapes` or `dimensions`")
        return self

    def in_words(self) -> str:
        return f"Set the shape of {quoted([*self.shapes, *self.dimensions])}"


class InferShapes(BaseStep):
    """Record the type and shape of every value, and correct recorded ones that are wrong.

    The weights are not loaded, so the model may be of any size.
    """

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["infer_shapes"]

    def in_words(self) -> str:
        return "Inferred the shapes of internal values"
