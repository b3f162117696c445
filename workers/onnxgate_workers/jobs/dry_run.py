"""What a dry run reports."""

from typing import Any

from onnxgate.domain.artifacts import STRUCTURE
from onnxgate.domain.gate_context import VersionInfo
from onnxgate.domain.inspection.diff import compare
from onnxgate.domain.inspection.findings import DryRun
from onnxgate.domain.inspection.structure import Structure
from onnxgate.domain.reports import ReportDraft, verdict_of
from onnxgate_workers.engine.calls import Description, EditResult
from onnxgate_workers.engine.content import Content
from onnxgate_workers.jobs.attempt import Attempt

#: A job's result is kept in the database, so it lists fewer changes than a diff can.
_MOST_CHANGES = 200


def preview(
    attempt: Attempt,
    source: VersionInfo,
    edited: EditResult,
    child: Description,
    findings: ReportDraft,
) -> dict[str, Any]:
    before = attempt.local_files(file for file in source.artifacts if file.path == STRUCTURE)
    old, new = (
        Structure.unpack(Content(artifacts[STRUCTURE]).read())
        for artifacts in (before, child.artifacts)
    )
    return DryRun(
        changed=True,
        verdict=verdict_of(findings.checks),
        notes=edited.notes,
        signature=child.signature,
        checks=findings.checks,
        diff=compare(old, new, _MOST_CHANGES),
    ).model_dump(mode="json")


def unchanged_preview(edited: EditResult) -> dict[str, Any]:
    unchanged = DryRun(
        changed=False, verdict=None, notes=edited.notes, signature=None, checks=[], diff=None
    )
    return unchanged.model_dump(mode="json")
