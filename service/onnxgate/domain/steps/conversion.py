"""Steps that rewrite a whole model: its operators, its opset or its IR version."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from onnxgate.domain.steps.base import BaseStep, Effect

FormatVersion = Annotated[int, Field(strict=True, ge=1, le=1000)]


class Simplify(BaseStep):
    """Fold constants, and remove nodes that do nothing, such as redundant Casts and Identities."""

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["simplify"]

    def in_words(self) -> str:
        return "Simplified the graph"


class ConvertOpset(BaseStep):
    """Rewrite the standard operators for another opset, keeping their meaning.

    Local functions are inlined, and the IR version is raised if the opset needs it.
    """

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["convert_opset"]
    version: FormatVersion
    """The opset of the standard domain."""

    def in_words(self) -> str:
        return f"Converted to opset {self.version}"


class SetIrVersion(BaseStep):
    """Change the IR (file format) version, if that version supports all that the model uses."""

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["set_ir_version"]
    version: FormatVersion
    """The IR version."""

    def in_words(self) -> str:
        return f"Set the IR version to {self.version}"
