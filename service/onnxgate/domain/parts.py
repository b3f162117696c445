"""The graphs of a version.

A version of several graphs pins one part for each. A part is seen by the gate, the steps and the
goldens as a version of one graph, whose file is `model.onnx`. It cannot be published alone.
"""

import hashlib
import posixpath
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

from onnxgate.domain.base import Document, Label, Record
from onnxgate.domain.errors import Invalid, quoted, suggestion
from onnxgate.domain.files import GRAPH_FILE, FileView
from onnxgate.domain.lineage import Identities
from onnxgate.domain.lookup_tables import LookupTables
from onnxgate.domain.signature import Signature

#: The name of a version's only graph, which is the stem of `model.onnx`.
LONE_GRAPH = "model"

FileT = TypeVar("FileT", bound=FileView)


class GraphSummary(Record):
    ir_version: int
    producer: str
    opsets: dict[str, int]
    operators: dict[str, int]
    parameters: int
    tables: LookupTables | None = None
    """Null for several graphs, and until a job has read those of an earlier release's version."""


class GraphFiles(Record):
    """Where a graph lies among its version's files."""

    name: str
    path: str
    data_files: list[str]
    """Its external data, by the paths that the graph uses: from its own folder."""

    def path_of(self, own_path: str) -> str:
        """The version's path for one of this graph's files."""
        if own_path == GRAPH_FILE:
            return self.path
        return posixpath.join(posixpath.dirname(self.path), own_path)

    def own_files(self, files: Iterable[FileT]) -> list[FileT]:
        """This graph's files among its version's, named as those of a lone graph."""
        by_path = {file.path: file for file in files}
        return [
            by_path[self.path_of(path)].model_copy(update={"path": path})
            for path in (GRAPH_FILE, *self.data_files)
        ]


class PartView(Signature, GraphFiles):
    digest: str
    """The digest that it would have as a version of its own."""
    summary: GraphSummary
    steps: list[dict[str, Any]]
    """Those of the version's steps that were applied to this graph."""


class Part(GraphFiles):
    """Its other fields are those of a version. An edit of another graph is one with no steps."""

    origin: str
    """Equal for parts that were made in the same way, in any version."""
    digest: str
    signature: Signature
    runtime_signature: Signature | None = None
    identities: Identities
    summary: GraphSummary
    steps: list[dict[str, Any]] = []
    effect: int = 0
    notes: list[str] = []

    def view(self) -> PartView:
        return PartView.model_validate(dict(self) | dict(self.signature))


def about(graph: str, message: str) -> str:
    return f"Graph `{graph}`: {message}"


class GraphChoice(Document):
    graph: Label | None = None
    """Of several graphs, the one that this is about."""


def graph_names(parts: Iterable[GraphFiles]) -> list[str]:
    return [part.name for part in parts] or [LONE_GRAPH]


def choose_graph(names: Collection[str], asked: str | None) -> str:
    """The graph that a call is about."""
    if asked is None and len(names) > 1:
        raise Invalid(
            "graph_required",
            f"The version has several graphs: {quoted(names, most=50)}. Name one with `--graph`.",
        )
    if asked is not None and asked not in names:
        raise Invalid(
            "unknown_graph",
            f"The version has no graph `{asked}`. It has {quoted(names, most=50)}."
            + suggestion(asked, names),
        )
    return asked or next(iter(names))


def graphs_digest(digests: Collection[str]) -> str:
    """One digest for the graphs' bytes, whatever their names and the files beside them."""
    if len(digests) == 1:
        return next(iter(digests))
    return f"sha256:{hashlib.sha256(' '.join(sorted(digests)).encode()).hexdigest()}"
