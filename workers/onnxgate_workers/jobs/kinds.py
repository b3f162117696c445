"""The function that runs each kind of job."""

from collections.abc import Callable
from typing import Any

from onnxgate.domain.job_kinds import JOB_KINDS, JobKind
from onnxgate.registry.jobs.inputs import JobInputs, job_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.check import run_check_job
from onnxgate_workers.jobs.edit import run_edit_job
from onnxgate_workers.jobs.explain import run_explain_job
from onnxgate_workers.jobs.export import run_export_job
from onnxgate_workers.jobs.goldens import run_goldens_job
from onnxgate_workers.jobs.upload import run_upload_job

JOB_FUNCTIONS: dict[JobKind, Callable[[Attempt, JobInputs[Any]], None]] = {
    "upload": run_upload_job,
    "edit": run_edit_job,
    "check": run_check_job,
    "goldens": run_goldens_job,
    "export": run_export_job,
    "explain": run_explain_job,
}


def run_job(attempt: Attempt) -> None:
    kind, job = attempt.lease.kind, job_inputs(attempt.registry, attempt.lease)
    # A verdict is on all graphs, so the jobs that give one go through the graphs themselves.
    with attempt.on_graph(None if JOB_KINDS[kind].runs_gate else job.spec.graph):
        JOB_FUNCTIONS[kind](attempt, job)
