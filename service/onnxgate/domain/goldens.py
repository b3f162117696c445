"""Golden revisions: how cases are added, and what callers see of them."""

from datetime import datetime
from typing import Literal, Self

from pydantic import model_validator

from onnxgate.domain.base import (
    Document,
    Label,
    Record,
)

GoldenMode = Literal["first", "append", "replace", "rerecord"]


GENERATE = "generate"
GOLDENS_FILE = "goldens.zip"
REFERENCE_FILE = "reference.zip"


class GoldensRequest(Document):
    version: Label = "latest"
    """The version whose names the cases use, and which records missing outputs."""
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


class GoldenView(GoldenSummary):
    model: str
    revision: int
    version: int
    """The version whose names the cases use."""
    size: int
    sha256: str
    author: str
    created_at: datetime
