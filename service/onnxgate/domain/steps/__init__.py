"""The edit steps. Each one's schema, help and reference entry come from its type."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from onnxgate.domain.steps.base import BaseStep, Effect
from onnxgate.domain.steps.naming import Rename, StandardizeNames

__all__ = ["BaseStep", "Effect", "Rename", "StandardizeNames", "Step", "effect_of"]

Step = Annotated[Rename | StandardizeNames, Field(discriminator="op")]


def effect_of(steps: Iterable[BaseStep]) -> Effect:
    return max((step.effect for step in steps), default=Effect.EXACT)
