"""Record a version in another format, with its report."""

from sqlalchemy import exists, select

from onnxgate.domain.files import StoredFile
from onnxgate.domain.parts import LONE_GRAPH
from onnxgate.domain.reports import (
    ReportDraft,
    verdict_of,
)
from onnxgate.registry import events
from onnxgate.registry.catalog.exports import export_view
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.leases import Lease, leased_transaction
from onnxgate.store.tables.catalog import Export


def record_export(
    registry: Registry,
    lease: Lease,
    number: int,
    export_format: str,
    draft_report: ReportDraft,
    file: StoredFile | None,
) -> None:
    with leased_transaction(registry, lease) as (session, model, job):
        if session.scalar(select(exists().where(Export.job_id == job.key))):
            return  # an earlier attempt got this far
        export = Export(
            model_id=model.id,
            version=number,
            job_id=job.key,
            graph=lease.graph or LONE_GRAPH,
            format=export_format,
            basis=draft_report.basis,
            verdict=verdict_of(draft_report.checks),
            checks=draft_report.checks,
            runtime=draft_report.runtime,
            file=file,
        )
        session.add(export)
        session.flush()
        job.verdict = export.verdict
        job.result = job.result | {
            "export": export_view(session, model, export).model_dump(mode="json")
        }
        details = {"format": export_format, "job": job.key}
        events.record(session, f"export.{export.verdict}", job.author, model, number, **details)
