"""The job `goldens`: add a golden revision, and check the version that it was recorded from."""

from collections.abc import Mapping
from typing import Any

from onnxgate.domain.errors import Conflict, Invalid, Reason
from onnxgate.domain.files import LocalExtent
from onnxgate.domain.gate_context import GateContext, VersionInfo
from onnxgate.domain.goldens import GOLDENS_FILE, GoldensDraft
from onnxgate.domain.job_kinds import GoldensSource, GoldensSpec
from onnxgate.domain.lineage import Pairing, pair_relatives
from onnxgate.domain.recipes import Recipes, leading_renames
from onnxgate.domain.steps import Step
from onnxgate.registry.jobs import inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import ModelInput
from onnxgate_workers.engine.content import Files
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.check import check_version


def run_goldens_job(attempt: Attempt, job: JobInputs[GoldensSpec]) -> None:
    add_goldens(attempt, job, job.source, job.spec.goldens, {}, only=job.spec.graph)
    check_version(attempt, job.source)


def add_goldens(
    attempt: Attempt,
    job: JobInputs[Any],
    number: int,
    goldens: GoldensSource,
    recipes: Recipes,
    only: str | None = None,
) -> None:
    """The cases may use the names that each graph will have after its steps in `recipes`."""
    if job.goldens_done:
        return
    registry, lease = attempt.registry, attempt.lease
    names = inputs.graph_names(registry, lease, number)
    uploads: Mapping[str, list[LocalExtent] | None] = dict.fromkeys(names)
    if goldens.upload:
        uploads = cases_by_graph(attempt, job.uploads[goldens.upload], names, job.spec.graph)
    if only and only not in uploads:
        raise Invalid("bad_goldens", f"The cases have no subfolder for the graph `{only}`.")
    while True:
        revisions, drafts = [], {}
        for name in [only] if only else uploads:
            with attempt.on_graph(name):
                context, version = inputs.gate_context(registry, attempt.lease, number)
                revisions.append(context.basis.golden_revision)
                steps = recipes.get(name, [])
                drafts[name] = _built(attempt, context, version, goldens, uploads[name], steps)
        if results.record_goldens(registry, lease, goldens, after=revisions[0], drafts=drafts):
            return
        attempt.stage = "Starting over, because another job changed the goldens"


def cases_by_graph(
    attempt: Attempt, parts: list[tuple[str, int]], graphs: list[str], named: str | None
) -> Files:
    """Each graph's share of an upload: its subfolder, or all if it is the graph that was named."""
    upload = attempt.uploaded(parts)
    if len(graphs) == 1:
        return {graphs[0]: upload}
    request = calls.SplitCasesRequest(upload=upload, graphs=graphs, named=named)
    return attempt.call(calls.SPLIT_CASES, request).by_graph


def _built(
    attempt: Attempt,
    context: GateContext,
    version: VersionInfo,
    goldens: GoldensSource,
    upload: list[LocalExtent] | None,
    steps: list[Step],
) -> GoldensDraft:
    if goldens.mode == "rerecord" and context.goldens is None:
        raise Conflict("no_goldens", "It has no goldens to record again.")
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
            upload=upload,
            mode=goldens.mode,
            stored=engine_inputs.goldens_of(attempt, context),
            steps=steps,
            policy=context.policy,
        )
        built = attempt.call(calls.GOLDENS, request)
    file = blob_writer.store_file(attempt, GOLDENS_FILE, built.extents) if built.extents else None
    return GoldensDraft(file=file, summary=built.summary, moved=built.moved)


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
