"""Approvals and rejections."""

from datetime import datetime
from typing import Literal

from onnxgate.domain.base import Document, Record, Text, VersionNumber
from onnxgate.domain.compatibility import Extensible

Decision = Literal["approve", "reject", "lift"]


class ApprovalRequest(Document):
    decision: Decision
    """`lift` ends the rejections that were made of this version."""
    comment: Text = ""
    report: VersionNumber | None = None
    """Refuse unless this is the id of the version's newest report."""


class ApprovalView(Record):
    id: int
    version: int
    report: int | None
    decision: Extensible[Decision]
    comment: str
    actor: str
    created_at: datetime
