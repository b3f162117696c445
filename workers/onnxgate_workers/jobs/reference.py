"""Store the training framework's own outputs with the upload that they were sent for."""

from onnxgate.domain.goldens import REFERENCE_FILE
from onnxgate.domain.job_kinds import UploadSpec
from onnxgate.registry.jobs import inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt


def add_reference(attempt: Attempt, job: JobInputs[UploadSpec], number: int) -> None:
    upload = job.spec.reference
    if upload is None or upload not in job.uploads:  # an earlier attempt used it up
        return
    context, version = inputs.gate_context(attempt.registry, attempt.lease, number)
    with attempt.verifying(version.files):
        request = calls.BuildGoldensRequest(
            version=engine_inputs.model_input(attempt, context, version),
            upload=attempt.uploaded(job.uploads[upload]),
            steps=job.spec.steps,
            policy=context.policy,
        )
        built = attempt.call(calls.REFERENCE, request)
    assert built.extents is not None
    file = blob_writer.store_file(attempt, REFERENCE_FILE, built.extents)
    results.record_reference(attempt.registry, attempt.lease, upload, number, file, built.summary)
