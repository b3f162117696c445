"""The step that makes a node work on transposed data."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, StrictInt, model_validator

from onnxgate.domain.base import Name
from onnxgate.domain.steps.base import BaseStep, Effect


class TransposeAround(BaseStep):
    """Make a node work on transposed data, for a runtime that needs another axis.

    Each data input gets a Transpose, the node's axis moves to match, and each output gets the
    inverse Transpose.
    """

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["transpose_around"]
    node: Name
    """The node's name, or one of its outputs."""
    perm: Annotated[list[StrictInt], Field(min_length=1)]
    """The order of the axes as the node will see them."""

    @model_validator(mode="after")
    def _is_a_permutation(self) -> Self:
        if sorted(self.perm) != list(range(len(self.perm))):
            raise ValueError(f"`perm` must hold each axis from 0 to {len(self.perm) - 1} once")
        return self

    def in_words(self) -> str:
        return f"Transposed the data around node `{self.node}` by {self.perm}"
