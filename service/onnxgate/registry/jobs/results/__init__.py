"""What a worker writes. Each is one fenced transaction, which a later attempt can repeat."""

from onnxgate.registry.jobs.results.exports import record_export
from onnxgate.registry.jobs.results.goldens import record_goldens, record_reference
from onnxgate.registry.jobs.results.outcomes import clear_job_version, record_notes, record_outcome
from onnxgate.registry.jobs.results.reports import record_dry_run, record_report, reuse_report
from onnxgate.registry.jobs.results.versions import (
    annotate_child,
    record_edit,
    record_kept_files,
    record_upload,
)

__all__ = [
    "annotate_child",
    "clear_job_version",
    "record_dry_run",
    "record_edit",
    "record_export",
    "record_goldens",
    "record_kept_files",
    "record_notes",
    "record_outcome",
    "record_reference",
    "record_report",
    "record_upload",
    "reuse_report",
]
