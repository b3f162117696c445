"""What a worker does with a job: its stages, in order. A later attempt skips those done."""

from contextlib import suppress

from onnxgate.domain.errors import Problem
from onnxgate.registry.jobs import inputs, results
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.check import check_version
from onnxgate_workers.jobs.edit import edit_version
from onnxgate_workers.jobs.export import export_version
from onnxgate_workers.jobs.goldens import add_goldens
from onnxgate_workers.jobs.upload import store_upload
from onnxgate_workers.sandbox import SandboxFailure


def carry_out(attempt: Attempt) -> None:
    registry, lease = attempt.registry, attempt.lease
    assignment = inputs.job_inputs(registry, lease)
    order = assignment.order
    number = assignment.source_version or store_upload(attempt, assignment)

    if order.export:
        export_version(attempt, number)
        return
    if order.goldens and not assignment.goldens_done:
        try:
            add_goldens(attempt, assignment, number)
        except Problem:
            if order.upload:  # the version stays, so it gets its report all the same
                with suppress(SandboxFailure):
                    check_version(attempt, number)
            raise
    if not order.steps:
        check_version(attempt, number)
        return
    if order.upload:
        with suppress(SandboxFailure):  # the steps may be its repair
            check_version(attempt, number)
    try:
        edit_version(attempt, order, number)
    except Problem:
        results.clear_job_version(registry, lease)
        raise
