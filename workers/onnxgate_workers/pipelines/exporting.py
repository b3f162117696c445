"""The stage that exports a version to another format, and proves the export."""

from onnxgate.domain.errors import Invalid
from onnxgate_workers.pipelines.attempt import Attempt


def export_version(attempt: Attempt, number: int) -> None:
    raise Invalid("unsupported_format", "This worker has no exporter.")
