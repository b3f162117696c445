"""Golden revisions: how cases are added, and what callers see of them."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import model_validator

from onnxgate.domain.base import (
    Document,
    Label,
    Record,
)
from onnxgate.domain.files import StoredFile
from onnxgate.domain.parts import LONE_GRAPH, about

GoldenMode = Literal["first", "append", "replace", "rerecord"]


GENERATE = "generate"
GOLDENS_FILE = "goldens.zip"
REFERENCE_FILE = "reference.zip"


class GoldensRequest(Document):
    version: Label = "latest"
    """The version whose names the cases use, and which records missing outputs."""
    graph: Label | None = None
    """Of several graphs, the only one to change. Otherwise each has a subfolder in the cases."""
    append: bool = False
    replace: bool = False
    rerecord: bool = False
    """Keep the stored inputs and labels, and record their outputs again. Takes no body."""
    upload: Label | None = None
    """A finished resumable upload, or `generate`, in place of a body."""

    @model_validator(mode="after")
    def _one_mode(self) -> Self:
        golden_mode(append=self.append, replace=self.replace, rerecord=self.rerecord)
        return self


def golden_mode(*, append: bool, replace: bool, rerecord: bool = False) -> GoldenMode:
    flags: dict[GoldenMode, bool] = {"append": append, "replace": replace, "rerecord": rerecord}
    chosen = [mode for mode, given in flags.items() if given]
    if len(chosen) > 1:
        raise ValueError(f"{' and '.join(chosen)} exclude each other")
    return chosen[0] if chosen else "first"


class GoldenSummary(Record):
    cases: int
    inputs: list[str]
    outputs: list[str]
    labelled_cases: int = 0
    generated_cases: int = 0
    recorded_from: list[int] = []
    """The versions that expected outputs were recorded from."""
    notes: list[str] = []


class GoldensDraft(Record):
    """One graph's goldens, before they have a revision."""

    file: StoredFile | None
    """None if its stored revision holds these cases already."""
    summary: GoldenSummary
    moved: dict[str, float | None]


def joint_outcome(outcomes: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A job's `result.goldens` for several graphs: the totals, and each one's own in `graphs`."""
    return {
        "revision": max(each["revision"] for each in outcomes.values()),
        "cases": sum(each["cases"] for each in outcomes.values()),
        "changed": any(each["changed"] for each in outcomes.values()),
        "notes": [about(graph, n) for graph, each in outcomes.items() for n in each["notes"]],
        "moved": {},
        "graphs": outcomes,
    }


class GoldenView(GoldenSummary):
    model: str
    revision: int
    version: int
    """The version whose names the cases use."""
    graph: str = LONE_GRAPH
    """A model numbers its revisions across its graphs. Each graph uses its own newest one."""
    size: int
    sha256: str
    author: str
    created_at: datetime
