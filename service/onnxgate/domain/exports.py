"""A version in another format, with the report that proves it."""

from datetime import datetime
from typing import Any, Literal

from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.files import FileView
from onnxgate.domain.parts import GraphChoice
from onnxgate.domain.reports import CheckResult, ReportBasis, Verdict

PYTORCH = "pytorch"


class ExportView(ReportBasis):
    model: str
    version: int
    format: str
    verdict: Extensible[Verdict]
    stale: bool
    checks: list[CheckResult]
    runtime: dict[str, Any]
    file: FileView | None
    """Null unless it passed."""
    job: str
    created_at: datetime


def archive_name(export_format: str) -> str:
    return f"{export_format}.zip"


class ExportRequest(GraphChoice):
    format: Literal["pytorch"]
