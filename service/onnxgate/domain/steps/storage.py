"""Steps that change how weights are stored."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, StringConstraints, field_validator

from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.steps.base import BaseStep, Effect


class PackRawData(BaseStep):
    """Store weights that are typed lists as raw bytes, which load faster."""

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["pack_raw_data"]

    def in_words(self) -> str:
        return "Packed the weights as raw bytes"


class Externalize(BaseStep):
    """Move weights out of `model.onnx` into a data file. Those in other files stay there."""

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["externalize"]
    location: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$")] = (
        f"{GRAPH_FILE}.data"
    )
    """The data file's name."""
    min_bytes: Annotated[int, Field(strict=True, ge=1024)] = 1024
    """Smaller tensors stay in the graph, where shape inference can read them."""

    @field_validator("location")
    @classmethod
    def _is_not_the_graph(cls, location: str) -> str:
        if location.lower().endswith(".onnx"):
            raise ValueError("a data file's name cannot end in `.onnx`")
        return location

    def in_words(self) -> str:
        return f"Moved the weights to `{self.location}`"


class Internalize(BaseStep):
    """Move all external data into `model.onnx`, which can hold 2 GiB."""

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["internalize"]

    def in_words(self) -> str:
        return "Moved the weights into the model's file"
