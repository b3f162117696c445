"""What a job is to do, as it is stored, and what a worker is told about versions."""

import hashlib
import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Invalid, Reason
from onnxgate.domain.files import StoredFile
from onnxgate.domain.lineage import Identities, Member, Pairing, pair_goldens
from onnxgate.domain.policy import Policy
from onnxgate.domain.requests import GoldenMode
from onnxgate.domain.signature import Signature
from onnxgate.domain.steps import Effect, Rename, StandardizeNames, Step
from onnxgate.domain.verdicts import Basis, CheckResult
from onnxgate.domain.views import GoldenSummary, GraphSummary


class GoldensOrder(Record):
    upload: str | None
    """None stands for generated inputs, or for the stored ones when re-recording."""
    mode: GoldenMode


class Order(Record):
    """A job does the parts that are present, in this order."""

    upload: str | None = None
    goldens: GoldensOrder | None = None
    steps: list[Step] = []
    dry_run: bool = False
    export: str | None = None
    description: str | None = None
    tags: dict[str, str] = {}
    metrics: dict[str, float] = {}


class Draft(Record):
    """A version whose files are stored, before it has a number."""

    origin: str
    files: list[StoredFile]
    artifacts: list[StoredFile]
    signature: Signature
    summary: GraphSummary
    identities: Identities
    parent: int | None = None
    notes: list[str] = []


class Findings(Record):
    """A report, before it is stored."""

    basis: Basis
    checks: list[CheckResult]
    fingerprints: dict[str, str] = {}
    runtime: dict[str, Any] = {}


class VersionFacts(Record):
    number: int
    digest: str
    files: list[StoredFile]
    """None are left of a deleted version."""
    artifacts: list[StoredFile]
    line: list[Member]
    """The version, then its ancestors."""
    effect: Effect
    metrics: dict[str, float]
    fingerprints: dict[str, str]


class GoldenFacts(Record):
    file: StoredFile
    summary: GoldenSummary
    owner: Member
    family: list[Member]

    def names_for(self, line: Sequence[Member]) -> Pairing | Reason:
        try:
            return pair_goldens(self.owner, self.family, line)
        except Invalid as problem:
            return Reason(problem.code, problem.detail)


class Dossier(Record):
    """All that the gate judges against, read at one moment."""

    policy: Policy
    basis: Basis
    goldens: GoldenFacts | None
    baselines: dict[str, VersionFacts]


def steps_as_written(steps: Sequence[Step]) -> list[dict[str, Any]]:
    return [step.model_dump(mode="json", exclude_unset=True) for step in steps]


def leading_renames(steps: Sequence[Step]) -> list[Step]:
    """The renames that a recipe starts with, which depend on no other step."""
    return list(takewhile(lambda step: isinstance(step, Rename | StandardizeNames), steps))


def edit_origin(parent: int, steps: Sequence[Step], policy: Policy) -> str:
    """Equal for edits that must give the same child."""
    recipe = [step.model_dump(mode="json", exclude_defaults=True) for step in steps]
    follows_contract = policy.contract and any(isinstance(s, StandardizeNames) for s in steps)
    contract = policy.model_dump(mode="json", include={"contract"}) if follows_contract else None
    text = json.dumps([parent, recipe, contract], sort_keys=True)
    return f"edit:{hashlib.sha256(text.encode()).hexdigest()}"
