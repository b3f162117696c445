"""Versions: what callers see and change, and what a job stores."""

from datetime import datetime
from typing import Any

from pydantic import ValidationError

from onnxgate.domain.base import Label, Record
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.files import FileView, StoredFile
from onnxgate.domain.lineage import Identities
from onnxgate.domain.models import ModelChanges
from onnxgate.domain.policy import OnUpload
from onnxgate.domain.reports import Status
from onnxgate.domain.signature import Signature
from onnxgate.domain.steps import Effect, Step


class VersionChanges(ModelChanges):
    metrics: dict[Label, float] = {}


class GraphSummary(Record):
    ir_version: int
    producer: str
    opsets: dict[str, int]
    operators: dict[str, int]
    parameters: int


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
    aliases: list[str]
    summary: GraphSummary
    author: str
    description: str
    tags: dict[str, str]
    metrics: dict[str, float]
    withdrawal_reason: str | None
    created_at: datetime

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def steps_in_words(self) -> list[str]:
        return [_in_words(step) for step in self.steps]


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


def inherited_metrics(metrics: dict[str, float], effect: Effect) -> dict[str, float]:
    """A parent's metrics say nothing of a child whose outputs are meant to differ."""
    return {} if effect == Effect.CHANGES else metrics
