"""Apply steps to one graph of a version, and prove the result."""

from dataclasses import dataclass
from functools import partial

from onnxgate.domain.artifacts import STRUCTURE
from onnxgate.domain.assembly import WholeVersion
from onnxgate.domain.inspection.changes import Diff
from onnxgate.domain.inspection.diff import compare
from onnxgate.domain.recipes import (
    edit_origin,
    searches,
    with_own_data_file,
)
from onnxgate.domain.reports import ReportDraft
from onnxgate.domain.steps import Effect, Step
from onnxgate.domain.versions import VersionDraft, inherited_metrics
from onnxgate.registry.jobs import graphs, inputs, results
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import Description, GateResult
from onnxgate_workers.engine.edit_sequence import apply_edit, prove_edit, structure_in
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.check import as_report, run_all_checks
from onnxgate_workers.jobs.probes import using_controls

#: A dry run's result is kept in the database, so it lists fewer changes than a diff can.
_MAX_DRY_RUN_CHANGES = 200


@dataclass(frozen=True)
class EditedGraph:
    draft: VersionDraft
    report: ReportDraft | None
    """None if the steps changed nothing."""
    diff: Diff | None = None
    """Of a dry run."""


class GraphEdit:
    """The steps for one graph. `effect` is that of the whole edit."""

    def __init__(
        self,
        attempt: Attempt,
        number: int,
        whole: WholeVersion,
        name: str,
        steps: list[Step],
        effect: Effect,
    ) -> None:
        self._attempt, self._name, self._before = attempt, name, whole.graphs[name]
        self._is_part = len(whole.graphs) > 1
        self._steps = with_own_data_file(steps, name) if self._is_part else steps
        with attempt.on_graph(name):
            self._context, self._parent = inputs.gate_context(
                attempt.registry, attempt.lease, number
            )
        self._parent.metrics = inherited_metrics(self._parent.metrics, effect)
        self.origin = self._origin_of(self._steps)

    def run(self, *, dry_run: bool) -> EditedGraph:
        with self._attempt.on_graph(self._name):
            earlier = self._made_earlier() if self._is_part and not dry_run else None
            return earlier or self._apply(dry_run)

    def _origin_of(self, steps: list[Step]) -> str:
        source = self._before.origin if self._is_part else self._parent.number
        goldens = self._context.goldens.file.sha256 if self._context.goldens else None
        return edit_origin(source, steps, self._context.policy, goldens)

    def _made_earlier(self) -> EditedGraph | None:
        """The same edit of the same graph in another version, if its report is current."""
        attempt, basis = self._attempt, self._context.basis_for(self._parent.metrics)
        report = graphs.current_graph_report(attempt.registry, attempt.lease, self.origin, basis)
        draft = attempt.intact_graph_with(self.origin) if report else None
        return EditedGraph(draft, report) if draft and draft.steps else None

    def _apply(self, dry_run: bool) -> EditedGraph:
        attempt, context, parent = self._attempt, self._context, self._parent
        engine = _SandboxEngine(attempt)
        with attempt.verifying(engine_inputs.files_to_verify(context, parent)):
            request = engine_inputs.gate_request(attempt, context, parent)
            golden_names = partial(engine_inputs.golden_names_of_child, context, parent)
            edit = apply_edit(engine, request, self._steps, golden_names, parent.fingerprints)
            if edit.notes and not dry_run:
                notes = [attempt.about_graph(note) for note in edit.notes]
                results.record_notes(attempt.registry, attempt.lease, notes)
            if not edit.changed:
                return EditedGraph(self._before.model_copy(update={"notes": edit.notes}), None)
            edit.follow_probes(
                inputs.earlier_probes(attempt.registry, attempt.lease, parent.number)
            )
            with using_controls(attempt, edit.gate_request, parent):
                description, result = prove_edit(engine, edit)

        keep = blob_writer.unstored if dry_run else blob_writer.store
        files, artifacts = keep(attempt, edit.child.files, description.artifacts)
        [outputs] = keep(attempt, result.candidate_files)  # a blob that its parent may have too
        draft = VersionDraft(
            origin=self._origin_of(edit.steps if any(map(searches, self._steps)) else self._steps),
            files=files,
            artifacts=artifacts + outputs,
            signature=description.signature,
            summary=description.summary,
            identities=edit.child.identities,
            steps=edit.steps,
            notes=edit.notes,
        )
        report = as_report(result, context, edit.child.metrics)
        if not dry_run:
            return EditedGraph(draft, report)
        before = attempt.local_files(file for file in parent.artifacts if file.path == STRUCTURE)
        structures = structure_in(before), structure_in(description.artifacts)
        return EditedGraph(draft, report, compare(*structures, _MAX_DRY_RUN_CHANGES))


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
