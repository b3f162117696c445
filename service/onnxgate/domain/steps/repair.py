"""Steps that tidy a graph."""

from typing import ClassVar, Literal

from onnxgate.domain.steps.base import BaseStep, Effect


class Toposort(BaseStep):
    """Sort the nodes topologically. Nodes that are already in order keep their order."""

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["toposort"]

    def in_words(self) -> str:
        return "Sorted the nodes"


class UniqueNodeNames(BaseStep):
    """Number the nodes that share a name. The first keeps it, and unnamed nodes stay unnamed."""

    effect: ClassVar[Effect] = Effect.EXACT
    op: Literal["unique_node_names"]

    def in_words(self) -> str:
        return "Made the names of nodes unique"


class Prune(BaseStep):
    """Remove the nodes and weights that no output needs, in subgraphs too. Inputs stay."""

    effect: ClassVar[Effect] = Effect.CLOSE
    op: Literal["prune"]

    def in_words(self) -> str:
        return "Removed unused nodes and weights"
