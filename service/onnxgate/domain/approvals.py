"""Approvals and rejections."""

from datetime import datetime
from typing import Literal

from onnxgate.domain.base import AliasName, Document, Label, Record, Text, VersionNumber
from onnxgate.domain.compatibility import Extensible

Decision = Literal["approve", "reject", "lift"]


class ApprovalRequest(Document):
    decision: Decision
    """`lift` ends the rejections that were made of this version."""
    comment: Text = ""
    report: VersionNumber | None = None
    """Refuse unless this is the id of the version's newest report."""
    expected_publications: dict[AliasName, VersionNumber] | None = None
    """Refuse unless the decision would move exactly these aliases, to these versions."""
    expected_rejecters: list[Label] | None = None
    """Refuse if anyone else has rejected this version."""


class ApprovalView(Record):
    id: int
    version: int
    report: int | None
    decision: Extensible[Decision]
    comment: str
    actor: str
    created_at: datetime
