"""The job `edit`: apply steps to a version, and store the result with its proof."""

from functools import partial

from onnxgate.domain.artifacts import STRUCTURE
from onnxgate.domain.errors import Problem
from onnxgate.domain.gate_context import VersionInfo
from onnxgate.domain.inspection.diff import compare
from onnxgate.domain.inspection.findings import DryRun
from onnxgate.domain.job_kinds import Annotations, EditSpec
from onnxgate.domain.recipes import edit_origin, searches, steps_as_written
from onnxgate.domain.reports import verdict_of
from onnxgate.domain.versions import VersionDraft
from onnxgate.registry.jobs import inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import Description, GateResult
from onnxgate_workers.engine.edit_sequence import AppliedEdit, apply_edit, prove_edit, structure_in
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.check import as_report, check_version, run_all_checks
from onnxgate_workers.jobs.probes import using_controls

#: A dry run's result is kept in the database, so it lists fewer changes than a diff can.
_MAX_DRY_RUN_CHANGES = 200


def run_edit_job(attempt: Attempt, job: JobInputs[EditSpec]) -> None:
    edit_version(attempt, job.source, job.spec)


def edit_version(
    attempt: Attempt, number: int, spec: EditSpec, annotations: Annotations | None = None
) -> None:
    try:
        _edit(attempt, number, spec, annotations)
    except Problem:
        results.clear_job_version(attempt.registry, attempt.lease)
        raise


def _edit(attempt: Attempt, number: int, spec: EditSpec, annotations: Annotations | None) -> None:
    registry, lease, engine = attempt.registry, attempt.lease, _SandboxEngine(attempt)
    context, parent = inputs.gate_context(registry, lease, number)
    goldens = context.goldens.file.sha256 if context.goldens else None
    origin_of = partial(edit_origin, number, policy=context.policy, goldens=goldens)
    if not spec.dry_run and (earlier := attempt.intact_version_with(origin_of(spec.steps))):
        if annotations:
            results.annotate_child(registry, lease, earlier, annotations)
        check_version(attempt, earlier)
        return

    with attempt.verifying(engine_inputs.files_to_verify(context, parent)):
        request = engine_inputs.gate_request(attempt, context, parent)
        golden_names = partial(engine_inputs.golden_names_of_child, context, parent)
        edit = apply_edit(engine, request, spec.steps, golden_names, parent.fingerprints)
        if edit.notes and not spec.dry_run:
            results.record_outcome(registry, lease, None, {"notes": edit.notes})
        if not edit.changed:
            _record_no_change(attempt, number, spec, edit)
            return
        edit.follow_probes(inputs.earlier_probes(registry, lease, number))
        with using_controls(attempt, edit.gate_request, parent):
            description, result = prove_edit(engine, edit)

    if spec.dry_run:
        _record_dry_run(attempt, _preview(attempt, parent, edit, description, result))
        return
    files, artifacts = blob_writer.store(attempt, edit.child.files, description.artifacts)
    draft = VersionDraft(
        origin=origin_of(edit.steps if any(map(searches, spec.steps)) else spec.steps),
        files=files,
        artifacts=artifacts,
        signature=description.signature,
        summary=description.summary,
        identities=edit.child.identities,
        parent=number,
        steps=edit.steps,
        notes=edit.notes,
    )
    report = as_report(result, context, edit.child.metrics)
    results.record_edit(registry, lease, draft, report, annotations or Annotations())


class _SandboxEngine:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def apply_steps(self, request: calls.ApplyStepsRequest) -> calls.EditResult:
        return self._attempt.call(calls.EDIT, request)

    def describe_and_check(
        self, describing: calls.DescribeRequest, checking: calls.GateRequest
    ) -> tuple[Description, GateResult]:
        """Hashing and describing take turns on one core, which leaves the other to the gate."""
        digests = [self._attempt.digest(extents) for extents in describing.files.values()]

        def describe() -> Description:
            for digest in digests:
                digest.result()
            return self._attempt.call(calls.DESCRIBE, describing)

        description = self._attempt.threads.submit(describe)
        result = run_all_checks(self._attempt, checking)
        return description.result(), result


def _record_no_change(attempt: Attempt, number: int, spec: EditSpec, edit: AppliedEdit) -> None:
    if not spec.dry_run:
        check_version(attempt, number)
        return
    unchanged = DryRun(
        changed=False, verdict=None, notes=edit.notes, signature=None, checks=[], diff=None
    )
    _record_dry_run(attempt, unchanged)


def _preview(
    attempt: Attempt, parent: VersionInfo, edit: AppliedEdit, child: Description, result: GateResult
) -> DryRun:
    before = attempt.local_files(file for file in parent.artifacts if file.path == STRUCTURE)
    return DryRun(
        changed=True,
        verdict=verdict_of(result.checks),
        notes=edit.notes,
        steps=steps_as_written(edit.steps),
        signature=child.signature,
        checks=result.checks,
        diff=compare(structure_in(before), structure_in(child.artifacts), _MAX_DRY_RUN_CHANGES),
    )


def _record_dry_run(attempt: Attempt, dry_run: DryRun) -> None:
    result = {"dry_run": dry_run.model_dump(mode="json")}
    results.record_outcome(attempt.registry, attempt.lease, dry_run.verdict, result)
