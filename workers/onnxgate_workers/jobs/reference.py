"""Store the training framework's own outputs with the upload that they were sent for."""

from onnxgate.domain.files import LocalExtent, StoredFile
from onnxgate.domain.goldens import REFERENCE_FILE, GoldenSummary
from onnxgate.domain.job_kinds import UploadSpec
from onnxgate.domain.recipes import Recipes
from onnxgate.domain.steps import Step
from onnxgate.registry.jobs import inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.goldens import cases_by_graph


def add_reference(
    attempt: Attempt, job: JobInputs[UploadSpec], number: int, recipes: Recipes
) -> None:
    registry, lease, upload = attempt.registry, attempt.lease, job.spec.reference
    if upload is None or upload not in job.uploads:  # an earlier attempt used it up
        return
    names = inputs.graph_names(registry, lease, number)
    by_graph = {}
    for name, cases in cases_by_graph(attempt, job.uploads[upload], names, job.spec.graph).items():
        with attempt.on_graph(name):
            by_graph[name] = _stored(attempt, number, cases, recipes.get(name, []))
    results.record_reference(registry, lease, upload, number, by_graph)


def _stored(
    attempt: Attempt, number: int, cases: list[LocalExtent], steps: list[Step]
) -> tuple[StoredFile, GoldenSummary]:
    context, version = inputs.gate_context(attempt.registry, attempt.lease, number)
    with attempt.verifying(version.files):
        request = calls.BuildGoldensRequest(
            version=engine_inputs.model_input(attempt, context, version),
            upload=cases,
            steps=steps,
            policy=context.policy,
        )
        built = attempt.call(calls.REFERENCE, request)
    assert built.extents is not None
    return blob_writer.store_file(attempt, REFERENCE_FILE, built.extents), built.summary
