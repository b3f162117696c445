"""What every edit step declares."""

from enum import IntEnum
from typing import ClassVar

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
