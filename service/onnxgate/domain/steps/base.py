"""What every edit step declares."""

from enum import IntEnum
from typing import ClassVar

from onnxgate.domain.base import Document


class Effect(IntEnum):
    """What a step promises about the outputs. A recipe promises what its weakest step does."""

    EXACT = 0
    """Bit for bit the parent's."""
    CLOSE = 1
    """The parent's, within tolerance."""
    CHANGES = 2
    """Meant to differ: the version is made, and the policy's tolerances judge it."""


class BaseStep(Document):
    effect: ClassVar[Effect]

    def in_words(self) -> str:
        """The step as a short phrase for a person reading the history."""
        raise NotImplementedError
