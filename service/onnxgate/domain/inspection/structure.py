"""The stored description of a model's graph.

Subgraphs and functions are flattened into the same lists as the main graph. Graphs, nodes and
values refer to each other by their place in those lists, so no reader resolves a scope again.
"""

import gzip
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import ValidationError

from onnxgate.domain.base import Record
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.errors import Problem
from onnxgate.domain.lookup_tables import LookupTables, lookup_tables
from onnxgate.domain.parts import GraphSummary
from onnxgate.domain.signature import Dimension, Signature, shape_text
from onnxgate.domain.targets import Requirements

#: Raise this only if a reader of the previous format would misread a document.
FORMAT = 1
MAIN_GRAPH = 0
UNKNOWN_TYPE = "undefined"

ValueKind = Literal["input", "initializer", "node_output", "undefined"]
WeightStorage = Literal["raw", "typed_list", "external", "sparse"]


@dataclass(slots=True)
class Weight:
    """The stored values of an initializer or a Constant."""

    size: int
    """In bytes, as raw data."""
    storage: Extensible[WeightStorage]
    digest: str
    """Of the values alone: the same however they are stored."""


@dataclass(slots=True)
class Value:
    name: str
    kind: ValueKind = "node_output"
    graph: int = MAIN_GRAPH
    dtype: str = UNKNOWN_TYPE
    shape: list[Dimension] | None = None
    producer: int | None = None
    consumers: list[int] = field(default_factory=list)
    weight: Weight | None = None

    @property
    def type_text(self) -> str:
        return self.dtype if self.shape is None else self.dtype + shape_text(self.shape)


@dataclass(slots=True)
class Node:
    op_type: str
    inputs: list[int | None]
    """None stands for an optional one that is left out."""
    outputs: list[int | None]
    name: str = ""
    domain: str = ""
    graph: int = MAIN_GRAPH
    attributes: dict[str, Any] = field(default_factory=dict)
    """Numbers, strings and short lists as they are; anything else as `{"type": …}`."""
    subgraphs: dict[str, int] = field(default_factory=dict)
    """By the attribute that holds each."""

    @property
    def operator(self) -> str:
        return f"{self.domain}.{self.op_type}" if self.domain else self.op_type


@dataclass(slots=True)
class Graph:
    label: str
    """Empty for the main graph, `NODE/ATTRIBUTE` for a subgraph, or a function's name."""
    owner: int | None = None
    """The node that holds a subgraph."""
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)


class Overview(GraphSummary, Signature):
    """Everything except the lists of nodes and values."""

    name: str
    doc: str
    model_version: int
    metadata: dict[str, str]
    functions: list[str]
    """The model's local functions, named as their calls are in `operators`."""
    weight_bytes: int
    declared_shapes: int
    """How many internal values have their type written in the file."""
    inference_error: str | None
    """Why shape inference failed, if it did. Only the declared shapes are then known."""

    @property
    def needs(self) -> Requirements:
        return Requirements(
            self.ir_version, self.opsets, self.operators.keys() - self.functions, self
        )


class Structure(Record):
    format: int
    overview: Overview
    graphs: list[Graph]
    nodes: list[Node]
    values: list[Value]

    @property
    def tables(self) -> LookupTables:
        """An earlier release recorded the metadata, but not which tables the inputs index."""
        return self.overview.tables or self.tables_with({})

    def tables_with(self, index_rows: Mapping[str, int]) -> LookupTables:
        inferred = (self.values[value].shape for value in self.graphs[MAIN_GRAPH].outputs)
        shapes = (*inferred, *(port.shape for port in self.overview.outputs))
        sizes = {size for shape in shapes for size in shape or () if isinstance(size, int)}
        return lookup_tables(self.overview.metadata, sizes, index_rows)

    def pack(self) -> bytes:
        document = self.model_dump_json(exclude_defaults=True).encode()
        return gzip.compress(document, compresslevel=4, mtime=0)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        try:
            structure = cls.model_validate_json(gzip.decompress(packed))
        except (ValidationError, OSError, EOFError, zlib.error):
            structure = None
        if structure is None or structure.format > FORMAT:
            raise Problem(
                "unreadable_structure",
                "The stored description of this version is damaged, or a newer release wrote it. "
                "Upgrade this server to the release of its workers.",
            )
        return structure

    def label(self, node: Node) -> str:
        """A node's name, or else that of its first output, by which steps can address it too."""
        outputs = (self.values[value].name for value in node.outputs if value is not None)
        return node.name or next(outputs, node.op_type)
