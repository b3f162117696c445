"""The job `goldens`: add a golden revision, and check the version that it was recorded from."""

from typing import Any

from onnxgate.domain.errors import Reason
from onnxgate.domain.gate_context import GateContext, VersionInfo
from onnxgate.domain.goldens import GOLDENS_FILE
from onnxgate.domain.job_kinds import GoldensSource, GoldensSpec
from onnxgate.domain.lineage import Pairing, pair_relatives
from onnxgate.domain.recipes import leading_renames
from onnxgate.domain.steps import Step
from onnxgate.registry.jobs import inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import ModelInput
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.check import check_version


def run_goldens_job(attempt: Attempt, job: JobInputs[GoldensSpec]) -> None:
    add_goldens(attempt, job, job.source, job.spec.goldens, steps=[])
    check_version(attempt, job.source)


def add_goldens(
    attempt: Attempt, job: JobInputs[Any], number: int, goldens: GoldensSource, steps: list[Step]
) -> None:
    """The cases may use the names that the version will have after `steps`."""
    if job.goldens_done:
        return
    parts = job.uploads[goldens.upload] if goldens.upload else None
    while not _try_adding(attempt, number, goldens, parts, steps):
        attempt.stage = "Starting over, because another job changed the goldens"


def _try_adding(
    attempt: Attempt,
    number: int,
    goldens: GoldensSource,
    parts: list[tuple[str, int]] | None,
    steps: list[Step],
) -> bool:
    context, version = inputs.gate_context(attempt.registry, attempt.lease, number)
    if (
        goldens.mode == "replace"
        and context.goldens
        and not attempt.are_intact([context.goldens.file])
    ):
        context.goldens = None  # replacing is how damaged goldens are repaired
    stored = [context.goldens.file] if context.goldens else []
    with attempt.verifying(version.files + stored):
        request = calls.BuildGoldensRequest(
            version=_paired_input(attempt, context, version, steps),
            upload=attempt.uploaded(parts) if parts else None,
            mode=goldens.mode,
            stored=engine_inputs.goldens_of(attempt, context),
            steps=steps,
            policy=context.policy,
        )
        built = attempt.call(calls.GOLDENS, request)
    file = blob_writer.store_file(attempt, GOLDENS_FILE, built.extents) if built.extents else None
    return results.record_goldens(
        attempt.registry,
        attempt.lease,
        goldens,
        after=context.basis.golden_revision,
        file=file,
        summary=built.summary,
        moved=built.moved,
    )


def _paired_input(
    attempt: Attempt, context: GateContext, version: VersionInfo, steps: list[Step]
) -> ModelInput:
    """An exporter's names may fit the goldens only once the push has renamed them."""
    model = engine_inputs.model_input(attempt, context, version)
    if isinstance(model.golden_names, Reason) and (renames := leading_renames(steps)):
        request = calls.ApplyStepsRequest(parent=model, steps=renames, policy=context.policy)
        renamed = attempt.call(calls.EDIT, request).identities
        names = engine_inputs.golden_names_of_child(context, version, renamed)
        if isinstance(names, Pairing):
            model.golden_names = names.then(pair_relatives(renamed, model.identities))
    return model
