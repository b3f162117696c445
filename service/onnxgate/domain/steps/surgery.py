"""Steps that change single nodes and weights.

A node is addressed by its name, or by one of its outputs.
"""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from onnxgate.domain.base import Name
from onnxgate.domain.errors import quoted
from onnxgate.domain.steps.base import BaseStep, Effect
from onnxgate.domain.steps.literals import (
    AttributeValue,
    NameOrEmpty,
    Names,
    NewNode,
    Size,
    TensorLiteral,
)


class ReplaceNode(BaseStep):
    """Replace one node with new nodes.

    They must produce each of the old node's outputs that is still read.
    """

    effect: ClassVar[Effect] = Effect.CHANGES
    op: Literal["replace_node"]
    name: Name
    """The node's name, or one of its outputs."""
    nodes: Annotated[list[NewNode], Field(min_length=1)]
    """The new nodes, in any order."""

    def in_words(self) -> str:
        return f"Replaced node `{self.name}` with {quoted(node.op_type for node in self.nodes)}"


class InsertNode(BaseStep):
    """Insert a node on a value, so that the value's consumers read the node's result.

    A model output keeps its name and returns the result. Give `before` or `after`.
    """

    effect: ClassVar[Effect] = Effect.CHANGES
    op: Literal["insert_node"]
    op_type: Name
    """The operator, such as `Relu`."""
    before: Name | None = None
    """A node's output. The new node reads that node's result, and produces this value."""
    after: Name | None = None
    """Any value. The new node reads it, and its result gets a new name."""
    consumers: Names | None = None
    """With `after`: only these nodes read the result."""
    extra_inputs: list[NameOrEmpty] = []
    """The node's second and later inputs."""
    attributes: dict[Name, AttributeValue] = {}
    """Each takes its type from the operator's schema."""
    name: Name | None = None
    """The new node's name."""
    domain: NameOrEmpty = ""
    """The operator's domain, if it is not the standard one."""

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if (self.before is None) == (self.after is None):
            raise ValueError("give either `before` or `after`")
        if self.consumers and self.before:
            raise ValueError("`consumers` goes with `after`")
        return self

    def in_words(self) -> str:
        place = f"before `{self.before}`" if self.before else f"after `{self.after}`"
        return f"Inserted `{self.op_type}` {place}"


class RemoveNode(BaseStep):
    """Remove a node. The consumers of its first output read one of its inputs instead."""

    effect: ClassVar[Effect] = Effect.CHANGES
    op: Literal["remove_node"]
    name: Name
    """The node's name, or one of its outputs."""
    input: Size = 0
    """The position of the input that is passed on."""

    def in_words(self) -> str:
        return f"Removed node `{self.name}`"


class SetAttribute(BaseStep):
    """Set or remove one attribute of a node. Its type comes from the operator's schema."""

    effect: ClassVar[Effect] = Effect.CHANGES
    op: Literal["set_attribute"]
    node: Name
    """The node's name, or one of its outputs."""
    name: Name
    """The attribute."""
    value: AttributeValue | None = None
    """Null, or left out, removes the attribute."""

    def in_words(self) -> str:
        verb = "Removed" if self.value is None else "Set"
        return f"{verb} attribute `{self.name}` of node `{self.node}`"


class SetInitializer(BaseStep, TensorLiteral):
    """Replace a weight, add one for a later step to use, or give an input a default."""

    effect: ClassVar[Effect] = Effect.CHANGES
    op: Literal["set_initializer"]
    name: Name
    """The weight or input."""

    def in_words(self) -> str:
        return f"Set the values of `{self.name}`"


class RenameNodes(BaseStep):
    """Rename nodes, all pairs at once. Values keep their names."""

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["rename_nodes"]
    names: Annotated[dict[Name, Name], Field(min_length=1)]
    """A node's name, or one of its outputs → its new name."""

    def in_words(self) -> str:
        return f"Renamed node {quoted(self.names)} to {quoted(self.names.values())}"
