"""Evidence: why a version is served, in a form that can be checked without the registry."""

import hashlib
import json
from datetime import datetime
from typing import Any

from onnxgate.domain.approvals import ApprovalView
from onnxgate.domain.base import Record
from onnxgate.domain.errors import Reason
from onnxgate.domain.files import FileView
from onnxgate.domain.publishing import AliasMoveView
from onnxgate.domain.reports import ReportView

EVIDENCE_FILE = "evidence.json"
SIGNATURE_FILE = "model.sig"
#: What a folder may have at its top level without being signed. None of it is loaded as a model.
UNSIGNED_PATHS = (SIGNATURE_FILE, ".onnxgate", ".git", ".gitattributes", ".github", ".gitignore")


class RevisionDigest(Record):
    revision: int
    sha256: str


class Evidence(Record):
    """A version's latest publication, and all that it was decided on."""

    model: str
    version: int
    digest: str
    files: list[FileView]
    publication: AliasMoveView
    report: ReportView
    goldens: RevisionDigest | None
    graph_goldens: dict[str, RevisionDigest | None] = {}
    """In place of `goldens`, for each of several graphs."""
    policy: RevisionDigest | None
    approvals: list[ApprovalView]
    """The decisions on that report before the publication, oldest first."""
    issued_at: datetime
    """When the registry last confirmed that the version is not withdrawn."""


class SignedEvidence(Record):
    """The text of the two files to put beside a version's own, in UTF-8."""

    evidence: str
    """`evidence.json`"""
    signature: str
    """`model.sig`"""


class SigningKeyView(Record):
    fingerprint: str
    """The SHA-256 of `public_key`, by which a signature names its key."""
    public_key: str
    """In PEM format."""
    current: bool
    created_at: datetime


class Verification(Record):
    """Whether local files are a published version. It is true only if they are."""

    verified: bool
    evidence: Evidence | None = None
    signed_by: str | None = None
    """The fingerprint of the key, if a signature was checked."""
    reasons: list[Reason] = []
    warnings: list[str] = []

    def __bool__(self) -> bool:
        return self.verified


def policy_sha256(document: dict[str, Any]) -> str:
    """The same however the policy's file was formatted."""
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
