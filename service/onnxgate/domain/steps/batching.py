"""The step that makes the batch dimension dynamic."""

from typing import ClassVar, Literal

from onnxgate.domain.base import Label, Name
from onnxgate.domain.steps.base import BaseStep, Effect
from onnxgate.domain.steps.literals import Size


class DynamicBatch(BaseStep):
    """Accept any batch size, and prove that a batch gives what its samples give one by one.

    Reshapes that hard-code the batch are repaired, and so is a Concat with a constant such as a
    class token. Any other node that fails on a batch, or mixes its samples, is named.
    """

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["dynamic_batch"]
    name: Label = "batch"
    """The name of the batch dimension."""
    axes: dict[Name, Size | None] = {}
    """Input → its batch axis, or null if it has none. For the others it is axis 0, if that has
    the first input's batch size or no fixed size."""

    def in_words(self) -> str:
        return f"Made the batch dimension dynamic, as `{self.name}`"
