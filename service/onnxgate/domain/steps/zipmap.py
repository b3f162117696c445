"""The step that replaces a classifier's ZipMap with a tensor."""

from typing import ClassVar, Literal

from onnxgate.domain.steps.base import BaseStep, Effect


class RemoveZipmap(BaseStep):
    """Return a classifier's scores as a tensor instead of a sequence of maps.

    The output keeps its name, and the metadata key `<output>.classes` lists the columns' labels
    as JSON. Its type changes, so its expected values must be recorded again.
    """

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["remove_zipmap"]

    def in_words(self) -> str:
        return "Turned the maps of class scores into a tensor"
