"""The job `edit`: apply steps to a version, and store the result with its proof."""

from onnxgate.domain.errors import Problem
from onnxgate.domain.inspection.findings import DryRun
from onnxgate.domain.job_kinds import Annotations, EditSpec
from onnxgate.domain.parts import choose_graph
from onnxgate.domain.recipes import (
    Recipes,
    steps_as_written,
)
from onnxgate.domain.reports import ReportDraft, verdict_of
from onnxgate.domain.steps import effect_of
from onnxgate.registry.jobs import graphs, inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.check import check_graphs, check_version
from onnxgate_workers.jobs.graph_edit import EditedGraph, GraphEdit


def run_edit_job(attempt: Attempt, job: JobInputs[EditSpec]) -> None:
    names = inputs.graph_names(attempt.registry, attempt.lease, job.source)
    recipes = {choose_graph(names, job.spec.graph): job.spec.steps}
    edit_version(attempt, job.source, recipes, dry_run=job.spec.dry_run)


def edit_version(
    attempt: Attempt,
    number: int,
    recipes: Recipes,
    *,
    dry_run: bool = False,
    annotations: Annotations | None = None,
) -> None:
    try:
        _edit(attempt, number, recipes, dry_run, annotations)
    except Problem:
        results.clear_job_version(attempt.registry, attempt.lease)
        raise


def _edit(
    attempt: Attempt, number: int, recipes: Recipes, dry_run: bool, annotations: Annotations | None
) -> None:
    registry, lease = attempt.registry, attempt.lease
    parent, policy = graphs.whole_version(registry, lease, number)
    effect = effect_of(step for steps in recipes.values() for step in steps)
    edits = {
        name: GraphEdit(attempt, number, parent, name, steps, effect)
        for name, steps in recipes.items()
    }
    origins = {name: edit.origin for name, edit in edits.items()}
    if not dry_run and (
        earlier := attempt.intact_version_with(parent.child_origin(number, origins))
    ):
        if annotations:
            results.annotate_child(registry, lease, earlier, annotations)
        check_version(attempt, earlier)
        return

    with attempt.verifying(parent.companions):
        edited = {name: edit.run(dry_run=dry_run) for name, edit in edits.items()}
    reports = {name: each.report for name, each in edited.items() if each.report}
    if not reports:
        if dry_run:
            _record_dry_run(attempt, *edited.values(), report=None)
        else:
            check_version(attempt, number)
        return
    drafts = {name: edited[name].draft for name in reports}
    child = parent.with_graphs(drafts)
    origins |= {name: draft.origin for name, draft in drafts.items()}
    draft = child.draft(parent.child_origin(number, origins), number)
    others = [name for name in parent.graphs if name not in reports]
    reports |= check_graphs(attempt, number, parent, others, effect=effect)[0]
    report = child.report(reports, policy)
    if dry_run:
        _record_dry_run(attempt, *edited.values(), report=report)
    else:
        results.record_edit(registry, lease, draft, report, annotations or Annotations())


def _record_dry_run(attempt: Attempt, edited: EditedGraph, *, report: ReportDraft | None) -> None:
    dry_run = DryRun(
        changed=report is not None,
        verdict=verdict_of(report.checks) if report else None,
        notes=edited.draft.notes,
        steps=steps_as_written(edited.draft.steps),
        signature=edited.draft.signature if report else None,
        checks=report.checks if report else [],
        diff=edited.diff,
    )
    result = {"dry_run": dry_run.model_dump(mode="json")}
    results.record_outcome(attempt.registry, attempt.lease, dry_run.verdict, result)
