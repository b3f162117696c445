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

    Local functions are inlined, and the IR version rises if the opset needs that.
    """

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["convert_opset"]
    version: FormatVersion
    """The opset of the standard domain."""

    def in_words(self) -> str:
        return f"Converted to opset {self.version}"


class SetIrVersion(BaseStep):
    """Declare another version of the file format, if the model uses nothing that it lacks."""

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["set_ir_version"]
    version: FormatVersion
    """The IR version."""

    def in_words(self) -> str:
        return f"Set the IR version to {self.version}"
