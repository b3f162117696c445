"""What every edit step declares."""

from enum import IntEnum
from typing import Annotated, ClassVar

from pydantic import Field

from onnxgate.domain.base import Document


class Effect(IntEnum):
    """How a step affects the outputs. A recipe has the largest effect among its steps."""

    EXACT = 0
    """The outputs equal the parent's bit for bit."""
    CLOSE = 1
    """The outputs match the parent's within tolerance."""
    CHANGES = 2
    """The outputs may differ. The version is created, and the policy's tolerances apply."""


class BaseStep(Document):
    effect: ClassVar[Effect]

    def in_words(self) -> str:
        """The step as a short phrase for a person reading the history."""
        raise NotImplementedError


class FittableStep(BaseStep):
    """A step that lowers precision, and can search for its own parameters."""

    effect: ClassVar[Effect] = Effect.CHANGES
    fit: bool = False
    """Search for the options and the fewest `keep_nodes` that pass the policy's tolerances."""
    fit_seconds: Annotated[float, Field(gt=0)] = 300
    """How long `fit` may search."""
