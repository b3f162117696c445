"""The step that makes the batch dimension dynamic."""

from typing import ClassVar, Literal

from onnxgate.domain.base import Label, Name
from onnxgate.domain.steps.base import BaseStep, Effect
from onnxgate.domain.steps.literals import Size


class DynamicBatch(BaseStep):
    """Accept any batch size, and prove that a batch gives the same results as single runs.

    Constants that were made for one batch size are repaired: a Reshape's shape, a Resize's sizes,
    a class token, an LSTM's initial state. If a node still fails on a batch or mixes its samples,
    the refusal names it.
    """

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["dynamic_batch"]
    name: Label = "batch"
    """The name of the batch dimension."""
    axes: dict[Name, Size | None] = {}
    """Input → its batch axis, or null if it has none. Other inputs use axis 0, if its size is
    the first input's batch size or is not fixed."""

    def in_words(self) -> str:
        return f"Made the batch dimension dynamic, as `{self.name}`"
