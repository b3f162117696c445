"""Record what only the job keeps."""

from collections.abc import Mapping
from typing import Any

from onnxgate.domain.reports import (
    Verdict,
)
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.leases import Lease, leased_transaction


def record_outcome(
    registry: Registry, lease: Lease, verdict: Verdict | None, result: Mapping[str, Any]
) -> None:
    """Record a result that is not a version."""
    with leased_transaction(registry, lease) as (_, _, job):
        job.verdict, job.result = verdict, job.result | dict(result)


def record_notes(registry: Registry, lease: Lease, notes: list[str]) -> None:
    """Add to what the job's steps have said."""
    with leased_transaction(registry, lease) as (_, _, job):
        job.result = job.result | {"notes": [*dict.fromkeys(job.result.get("notes", []) + notes)]}


def clear_job_version(registry: Registry, lease: Lease) -> None:
    """Record that the job did not produce the version that it was asked for."""
    with leased_transaction(registry, lease) as (_, _, job):
        job.version = job.verdict = job.report_id = None
