"""Versions: what callers see and change, and what a job stores."""

from datetime import datetime
from typing import Any

from pydantic import ValidationError

from onnxgate.domain.base import Label, Record
from onnxgate.domain.blocks import BlockKind
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.errors import Reason
from onnxgate.domain.files import GRAPH_FILE, FileView, StoredFile, version_digest
from onnxgate.domain.lineage import Identities
from onnxgate.domain.models import ModelChanges
from onnxgate.domain.parts import (
    GraphSummary,
    Part,
    PartView,
    choose_graph,
    graph_names,
    graphs_digest,
)
from onnxgate.domain.policy import OnUpload
from onnxgate.domain.publishing import AliasMoveView
from onnxgate.domain.reports import Status, Verdict
from onnxgate.domain.signature import Signature
from onnxgate.domain.steps import Effect, Step

#: No rule moves an alias by itself, so it may still serve a version with such a status.
UNFIT_TO_SERVE = ("failed", "rejected", "withdrawn")


class VersionChanges(ModelChanges):
    metrics: dict[Label, float] = {}


class VersionView(Signature):
    model: str
    version: int
    status: Extensible[Status]
    digest: str
    parent: int | None
    steps: list[dict[str, Any]]
    notes: list[str]
    """What the steps did beyond their parameters, such as a value moved aside."""
    files: list[FileView]
    companions: list[str] = []
    """The paths of the files that belong to no graph, such as a tokenizer."""
    graphs: list[PartView] = []
    """Empty for a lone graph. If there are several, the inputs and outputs are listed here."""
    aliases: list[str]
    summary: GraphSummary
    author: str
    description: str
    tags: dict[str, str]
    metrics: dict[str, float]
    withdrawal_reason: str | None
    blocked: Extensible[BlockKind | None] = None
    """Whether a withdrawal or a rejection applies to it. It may be that of an ancestor."""
    last_verdict: Extensible[Verdict | None] = None
    """That of its newest report, even if the report is stale."""
    warnings: list[Reason] = []
    """What speaks against serving it and is not in its status, such as a withdrawn ancestor."""
    created_at: datetime

    @property
    def display_status(self) -> str:
        return self.blocked or self.status

    @property
    def is_served_unfit(self) -> bool:
        is_unfit = self.display_status in UNFIT_TO_SERVE or self.last_verdict in UNFIT_TO_SERVE
        return bool(self.aliases) and is_unfit

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def graph_paths(self) -> list[str]:
        return [graph.path for graph in self.graphs] or [GRAPH_FILE]

    def graph_path(self, graph: str | None) -> str:
        names = graph_names(self.graphs)
        return self.graph_paths[names.index(choose_graph(names, graph))]

    def stored_path(self, path: str) -> str:
        """The path by which the registry knows one of `files`."""
        return path

    def path_to_load(self, graph: str | None = None) -> str:
        """A graph's path. Of several graphs with none named, it is that of their folder: `.`."""
        return "." if graph is None and self.graphs else self.graph_path(graph)

    @property
    def steps_in_words(self) -> list[str]:
        if self.graphs:
            return [f"{g.name}: {_in_words(step)}" for g in self.graphs for step in g.steps]
        return [_in_words(step) for step in self.steps]


class ServingFacts(Record):
    """What a serving system's configuration needs to know of a graph."""

    runtime_signature: Signature | None = None
    """As onnxruntime reports it. Null after an upgrade, until a worker has loaded the version."""
    batch_faults: list[str] = []
    """What the gate found that rules out joining several requests into one batch."""


class ServableVersion(ServingFacts, VersionView):
    """A published version."""

    graph_facts: dict[str, ServingFacts] = {}
    """For each of several graphs."""

    def served_models(self) -> list["ServedModel"]:
        """One for each graph. Each has all the companions."""
        if not self.graphs:
            return [ServedModel(**dict(self))]
        companions = [file for file in self.files if file.path in self.companions]
        return [
            ServedModel(
                **dict(self)
                | dict(self.graph_facts[graph.name])
                | {side: getattr(graph, side) for side in Signature.model_fields}
                | {"files": graph.own_files(self.files) + companions, "graphs": []},
                part=graph,
            )
            for graph in self.graphs
        ]


class ServedModel(ServableVersion):
    """One graph with the companions, as a version whose graph is `model.onnx`."""

    part: PartView | None = None

    def stored_path(self, path: str) -> str:
        return self.part.path_of(path) if self.part and path not in self.companions else path


class WithdrawnVersion(VersionView):
    moves: list[AliasMoveView] = []
    """The rollbacks and unpublications that took it out of service."""


def _in_words(step: dict[str, Any]) -> str:
    try:
        return OnUpload.model_validate({"steps": [step]}).steps[0].in_words()
    except ValidationError:  # a step of a newer server
        return str(step["op"])


class VersionDraft(Record):
    """A version whose files are stored, before it has a number."""

    origin: str
    files: list[StoredFile]
    artifacts: list[StoredFile]
    signature: Signature
    summary: GraphSummary
    identities: Identities
    parent: int | None = None
    steps: list[Step] = []
    notes: list[str] = []
    companions: list[str] = []
    parts: list[Part] = []

    @property
    def graphs_digest(self) -> str:
        if self.parts:
            return graphs_digest([part.digest for part in self.parts])
        return version_digest([file for file in self.files if file.path not in self.companions])


def inherited_metrics(metrics: dict[str, float], effect: Effect) -> dict[str, float]:
    """A parent's metrics say nothing of a child whose outputs are meant to differ."""
    return {} if effect == Effect.CHANGES else metrics
