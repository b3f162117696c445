"""The kinds of job, and what each stores of its request.

A new kind needs a spec, a name in `JobKind` and a line in `JOB_KINDS` here, a function in the
workers' `jobs/kinds.py`, and a use case that submits it. Specs are stored with their jobs, so a
released field keeps its name.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from onnxgate.domain.base import Record
from onnxgate.domain.goldens import GoldenMode
from onnxgate.domain.selection import FileSelection
from onnxgate.domain.steps import Step


class JobSpec(Record):
    graph: str | None = None
    """The graph that was named. A version of one graph needs none."""

    @property
    def uploads(self) -> list[str]:
        """The keys of the resumable uploads that the job consumes."""
        return []


class Annotations(Record):
    """What a push says about the versions that it makes."""

    description: str | None = None
    tags: dict[str, str] = {}
    metrics: dict[str, float] = {}


class GoldensSource(Record):
    upload: str | None
    """None means generated inputs, or the stored ones when re-recording."""
    mode: GoldenMode

    @property
    def uploads(self) -> list[str]:
        return [self.upload] if self.upload else []


class UploadSpec(JobSpec, Annotations):
    upload: str
    selection: FileSelection = FileSelection()
    goldens: GoldensSource | None = None
    reference: str | None = None
    steps: list[Step] = []
    graph_steps: dict[str, list[Step]] = {}
    """By graph. They take the place of `steps`."""
    needs_graph: bool = False
    """Whether the request has something that is for one graph only."""

    def recipes(self, graphs: Iterable[str]) -> dict[str, list[Step]]:
        """The steps of each graph that has any."""
        return {g: steps for g in graphs if (steps := self.graph_steps.get(g, self.steps))}

    @property
    def uploads(self) -> list[str]:
        goldens = self.goldens.uploads if self.goldens else []
        return [self.upload, *goldens, *([self.reference] if self.reference else [])]


class EditSpec(JobSpec):
    steps: list[Step]
    dry_run: bool = False


class CheckSpec(JobSpec):
    dry_run: bool = False
    for_alias: str | None = None


class GoldensSpec(JobSpec):
    goldens: GoldensSource

    @property
    def uploads(self) -> list[str]:
        return self.goldens.uploads


class ExportSpec(JobSpec):
    export: str
    """The format."""


class ExplainSpec(JobSpec):
    against: int | None = None
    """None stands for the version's control when the job runs."""


@dataclass(frozen=True)
class KindInfo:
    spec: type[JobSpec]
    title: str
    runs_gate: bool
    """Whether its verdict is its version's, which is therefore `checking` until the job ends."""
    makes_version: bool = False
    """If not, the job's version is the one that it was submitted for."""
    stores_upload: bool = False
    """Whether it stores its source version itself, and so can create the model."""


JobKind = Literal["upload", "edit", "check", "goldens", "export", "explain"]

JOB_KINDS: dict[JobKind, KindInfo] = {
    "upload": KindInfo(
        UploadSpec, "Upload", runs_gate=True, makes_version=True, stores_upload=True
    ),
    "edit": KindInfo(EditSpec, "Edit", runs_gate=True, makes_version=True),
    "check": KindInfo(CheckSpec, "Check", runs_gate=True),
    "goldens": KindInfo(GoldensSpec, "New goldens", runs_gate=True),
    "export": KindInfo(ExportSpec, "Export", runs_gate=False),
    "explain": KindInfo(ExplainSpec, "Explanation", runs_gate=False),
}

GATE_KINDS = [kind for kind, info in JOB_KINDS.items() if info.runs_gate]
