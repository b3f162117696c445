"""Steps that change a model's inputs, outputs and metadata."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import StringConstraints, model_validator

from onnxgate.domain.base import Name, Text
from onnxgate.domain.errors import quoted
from onnxgate.domain.steps.base import BaseStep, Effect
from onnxgate.domain.steps.literals import Names

# Vocabularies and character tables are kept in metadata, and can be too long for `Text`.
LongText = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]


class AddOutputs(BaseStep):
    """Expose internal values as outputs. The goldens have no expected values for them yet."""

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["add_outputs"]
    names: Names
    """Values of the main graph."""

    def in_words(self) -> str:
        return f"Added output {quoted(self.names)}"


class RemoveOutputs(BaseStep):
    """Remove outputs. `prune` then removes the nodes that only they needed."""

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["remove_outputs"]
    names: Names
    """The outputs to remove."""

    def in_words(self) -> str:
        return f"Removed output {quoted(self.names)}"


class Extract(BaseStep):
    """Keep only the part of the graph between the given inputs and outputs."""

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["extract"]
    inputs: list[Name]
    """The new inputs: existing ones, or internal values."""
    outputs: Names
    """The new outputs: existing ones, or internal values."""

    def in_words(self) -> str:
        return f"Extracted the graph from {quoted(self.inputs)} to {quoted(self.outputs)}"


class RemoveInitializerInputs(BaseStep):
    """Stop listing weights as inputs, so that a runtime may treat them as constants."""

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["remove_initializer_inputs"]

    def in_words(self) -> str:
        return "Removed the weights from the inputs"


class SetMetadata(BaseStep):
    """Set or remove entries of the model's metadata. The others stay."""

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["set_metadata"]
    metadata: dict[Name, LongText | None] = {}
    """Key → text. Null removes the key."""
    doc_string: Text | None = None
    """The model's description."""

    @model_validator(mode="after")
    def _sets_something(self) -> Self:
        if not self.metadata and self.doc_string is None:
            raise ValueError("give `metadata` or `doc_string`")
        return self

    def in_words(self) -> str:
        keys = [*self.metadata, *([] if self.doc_string is None else ["doc_string"])]
        return f"Set metadata {quoted(keys)}"
