"""The job `upload`: store a model as a version, then add its goldens, check it and edit it."""

from contextlib import suppress

from onnxgate.domain.errors import Problem
from onnxgate.domain.job_kinds import UploadSpec
from onnxgate.registry.jobs import inputs
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.check import check_version
from onnxgate_workers.jobs.edit import edit_version
from onnxgate_workers.jobs.goldens import add_goldens
from onnxgate_workers.jobs.intake import store_upload
from onnxgate_workers.jobs.reference import add_reference
from onnxgate_workers.sandbox import SandboxFailure


def run_upload_job(attempt: Attempt, job: JobInputs[UploadSpec]) -> None:
    spec = job.spec
    number = job.source_version or store_upload(attempt, job)
    recipes = spec.recipes(inputs.graph_names(attempt.registry, attempt.lease, number))
    # If its reference is refused, the version is not checked: it could pass without one.
    add_reference(attempt, job, number, recipes)
    try:
        if spec.goldens:
            add_goldens(attempt, job, number, spec.goldens, recipes)
    except Problem:
        with suppress(SandboxFailure):  # the version stays, so it still gets a report
            check_version(attempt, number)
        raise
    if not recipes:
        check_version(attempt, number)
        return
    with suppress(SandboxFailure):  # the steps may repair the model
        check_version(attempt, number)
    edit_version(attempt, number, recipes, annotations=spec)
