"""Steps that change the names of inputs and outputs."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from onnxgate.domain.base import Name
from onnxgate.domain.steps.base import BaseStep, Effect


class Rename(BaseStep):
    """Rename values, all pairs at once, at every place where a name is used.

    If an internal value or weight already has one of the new names, it gets a numbered name.
    """

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["rename"]
    names: Annotated[dict[Name, Name], Field(min_length=1)]
    """Old name → new name."""

    def in_words(self) -> str:
        return "Renamed " + ", ".join(f"`{old}` to `{new}`" for old, new in self.names.items())


class StandardizeNames(BaseStep):
    """Rename inputs and outputs to the policy's contract, or else to `input_N` and `output_N`.

    Inputs that have an initializer are left alone. An input that is also an output is split
    with an Identity.
    """

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["standardize_names"]

    def in_words(self) -> str:
        return "Standardized the names of inputs and outputs"
