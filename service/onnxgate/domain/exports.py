"""A version in another format, with the report that proves it."""

from datetime import datetime
from typing import Any

from onnxgate.domain.files import FileView
from onnxgate.domain.verdicts import Basis, CheckResult, Verdict

PYTORCH = "pytorch"


class ExportView(Basis):
    model: str
    version: int
    format: str
    verdict: Verdict
    stale: bool
    checks: list[CheckResult]
    runtime: dict[str, Any]
    file: FileView | None
    """Null unless it passed."""
    job: str
    created_at: datetime


def archive_name(export_format: str) -> str:
    return f"{export_format}.zip"
