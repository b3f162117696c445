"""Versions: what callers see and change, and what a job stores."""

from datetime import datetime
from typing import Any

from pydantic import ValidationError

from onnxgate.domain.base import Label, Record
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.errors import Reason
from onnxgate.domain.files import FileView, StoredFile, version_digest
from onnxgate.domain.lineage import Identities
from onnxgate.domain.models import ModelChanges
from onnxgate.domain.parts import GraphSummary, Part, PartView, graphs_digest
from onnxgate.domain.policy import OnUpload
from onnxgate.domain.publishing import AliasMoveView
from onnxgate.domain.reports import Status
from onnxgate.domain.signature import Signature
from onnxgate.domain.steps import Effect, Step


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
    warnings: list[Reason] = []
    """What speaks against serving it and is not in its status, such as a withdrawn ancestor."""
    created_at: datetime

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def steps_in_words(self) -> list[str]:
        return [_in_words(step) for step in self.steps]


class ServableVersion(VersionView):
    """A published version, with what a serving system's configuration needs to know."""

    runtime_signature: Signature | None = None
    """As onnxruntime reports it. Null after an upgrade, until a worker has loaded the version."""
    batch_faults: list[str] = []
    """What the gate found that rules out joining several requests into one batch."""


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
