"""What a worker does with a job: its stages, in order. A later attempt skips those done."""

from contextlib import suppress

from onnxgate.domain.errors import Problem
from onnxgate.registry import dossiers, results
from onnxgate_workers.pipelines.attempt import Attempt
from onnxgate_workers.pipelines.checking import check_version
from onnxgate_workers.pipelines.editing import edit_version
from onnxgate_workers.pipelines.exporting import export_version
from onnxgate_workers.pipelines.goldens import add_goldens
from onnxgate_workers.pipelines.uploading import take_upload
from onnxgate_workers.sandbox import Runaway


def carry_out(attempt: Attempt) -> None:
    registry, lease = attempt.registry, attempt.lease
    assignment = dossiers.assignment(registry, lease)
    order = assignment.order
    number = assignment.source_version or take_upload(attempt, assignment)

    if order.export:
        export_version(attempt, number)
        return
    if order.goldens and not assignment.goldens_done:
        try:
            add_goldens(attempt, assignment, number)
        except Problem:
            if order.upload:  # the version stays, so it gets its report all the same
                with suppress(Runaway):
                    check_version(attempt, number)
            raise
    if not order.steps:
        check_version(attempt, number)
        return
    if order.upload:
        with suppress(Runaway):  # the steps may be its repair
            check_version(attempt, number)
    try:
        edit_version(attempt, order, number)
    except Problem:
        results.forget_version(registry, lease)
        raise
