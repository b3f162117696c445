"""The stage that adds a golden revision."""

from onnxgate.domain.errors import Reason
from onnxgate.domain.gate_context import GateContext, VersionInfo
from onnxgate.domain.job_specs import JobSpec, leading_renames
from onnxgate.domain.lineage import Pairing, pair_relatives
from onnxgate.registry.jobs import inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import ModelInput
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt

GOLDENS_FILE = "goldens.zip"


def add_goldens(attempt: Attempt, assignment: JobInputs, number: int) -> None:
    while not _try_adding(attempt, assignment, number):
        attempt.stage = "Starting over, because another job changed the goldens"


def _try_adding(attempt: Attempt, assignment: JobInputs, number: int) -> bool:
    order = assignment.order
    assert order.goldens is not None
    upload, mode = order.goldens.upload, order.goldens.mode
    context, version = inputs.gate_context(attempt.registry, attempt.lease, number)
    if mode == "replace" and context.goldens and not attempt.are_intact([context.goldens.file]):
        context.goldens = None  # starting over is how damaged goldens are mended
    stored = [context.goldens.file] if context.goldens else []
    with attempt.verifying(version.files + stored):
        request = calls.BuildGoldensRequest(
            subject=_subject(attempt, order, context, version),
            upload=attempt.uploaded(assignment.uploads[upload]) if upload else None,
            mode=mode,
            stored=engine_inputs.goldens_of(attempt, context),
            steps=order.steps,
            policy=context.policy,
        )
        built = attempt.call(calls.GOLDENS, request)
    file = (
        blob_writer.store(attempt, {GOLDENS_FILE: built.extents})[0][0] if built.extents else None
    )
    return results.record_goldens(
        attempt.registry,
        attempt.lease,
        order,
        after=context.basis.golden_revision,
        file=file,
        summary=built.summary,
        moved=built.moved,
    )


def _subject(
    attempt: Attempt, order: JobSpec, context: GateContext, version: VersionInfo
) -> ModelInput:
    """An exporter's names may drift, and fit the goldens only once the push has renamed them."""
    subject = engine_inputs.model_input(attempt, context, version)
    if isinstance(subject.golden_names, Reason) and (steps := leading_renames(order.steps)):
        request = calls.ApplyStepsRequest(parent=subject, steps=steps, policy=context.policy)
        renamed = attempt.call(calls.EDIT, request).identities
        names = engine_inputs.golden_names_of_child(context, version, renamed)
        if isinstance(names, Pairing):
            subject.golden_names = names.then(pair_relatives(renamed, subject.identities))
    return subject
