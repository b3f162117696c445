"""Exports to other formats."""

from pathlib import Path

from onnxgate.client.connection import version_path
from onnxgate.client.models import AnyPath, Ref
from onnxgate.client.publishing import PublishingCalls
from onnxgate.domain.exports import PYTORCH, ExportView, archive_name
from onnxgate.domain.jobs import JobView


class ExportCalls(PublishingCalls):
    def export(self, model: str, ref: Ref, format: str = PYTORCH, *, wait: bool = True) -> JobView:
        """Convert a version, and prove the result. The report is the job's `result["export"]`."""
        return self._start_job(version_path(model, ref, "exports"), wait, json={"format": format})

    def export_report(self, model: str, ref: Ref, format: str = PYTORCH) -> ExportView:
        return self._call(ExportView, "GET", version_path(model, ref, "exports", format))

    def pull_export(
        self, model: str, ref: Ref, target: AnyPath, format: str = PYTORCH
    ) -> ExportView:
        """Download the newest export, verified. One that failed or is stale is refused."""
        view = self.export_report(model, ref, format)
        url = version_path(model, view.version, "exports", archive_name(format))
        if view.file is None or view.stale:
            # The server says why. If it does not refuse, a newer export has just passed.
            self._send("GET", url, headers={"Range": "bytes=0-0"})
            return self.pull_export(model, view.version, target, format)
        self._download(url, view.file, Path(target))
        return view
