"""Make a golden revision from an upload, generated inputs or the stored cases."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from onnxgate.domain.errors import Conflict, Invalid, StepRefused, quoted
from onnxgate.domain.goldens import GoldenSummary
from onnxgate.domain.lineage import Pairing, pair_relatives
from onnxgate.domain.recipes import leading_renames
from onnxgate.domain.signature import shape_text
from onnxgate.domain.steps import Rename, StandardizeNames
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.calls import (
    LOADING,
    ApplyStepsRequest,
    BuildGoldensRequest,
    BuiltGoldens,
    StoredGoldens,
    Workspace,
)
from onnxgate_workers.engine.case_runner import CaseRunner
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.evaluation.class_names import graph_classes
from onnxgate_workers.engine.goldens.fitting import Fitter
from onnxgate_workers.engine.goldens.generation import generate_cases
from onnxgate_workers.engine.goldens.matching import StoredRows, is_repeat
from onnxgate_workers.engine.goldens.pack import (
    GoldenCase,
    one_by_one,
    paired,
    read_pack,
    write_pack,
)
from onnxgate_workers.engine.goldens.raw import ReadContext, bad_goldens
from onnxgate_workers.engine.goldens.reading import read_cases
from onnxgate_workers.engine.lazy_model import LazyModel
from onnxgate_workers.engine.runtime import Runner, Unrunnable, random_operators
from onnxgate_workers.engine.steps import apply_step
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.values import Values, non_finite_kinds

GENERATED_CASES = 8
GENERATED_RANDOM_CASES = 3  # each one needs a new session, in every check
_HOW_TO_CHANGE = "Use `append` to add cases, or `replace` to start over."


def build_goldens(request: BuildGoldensRequest, workspace: Workspace) -> BuiltGoldens:
    workspace.progress("Reading the goldens")
    return _Builder(request, workspace).build()


def build_reference(request: BuildGoldensRequest, workspace: Workspace) -> BuiltGoldens:
    workspace.progress("Reading the reference")
    try:
        return _Builder(request, workspace).reference()
    except Invalid as problem:
        if problem.code != "bad_goldens":
            raise
        raise Invalid("bad_reference", f"The reference is refused. {problem.detail}") from None


class _Builder:
    def __init__(self, request: BuildGoldensRequest, workspace: Workspace) -> None:
        self._request = request
        self._workspace = workspace
        self._version = LazyModel(request.version, request.policy.runtime, workspace)
        self._signature = self._version.model.signature
        other_names = (_names_after_renames(request, workspace), request.version.golden_names)
        self._context = ReadContext(
            self._signature, [names for names in other_names if isinstance(names, Pairing)]
        )
        self._unstored_slices: dict[str, None] = {}

    def build(self) -> BuiltGoldens:
        stored, mode = self._request.stored, self._request.mode
        if stored is None or mode == "replace":
            return self._revision(self._incoming())
        if mode == "rerecord":
            return self._rerecorded()
        new_cases = (
            self._new_cases() if mode == "append" or self._request.upload is not None else iter(())
        )
        if (case := next(new_cases, None)) is None:
            return self._unchanged(stored)
        if mode == "append":
            return self._revision(chain(self._stored(), [case], new_cases), stored.summary.notes)
        raise Conflict(
            "goldens_differ",
            f"The model has goldens, and case `{case.row_name(0)}` is not among them. "
            f"{_HOW_TO_CHANGE}",
        )

    def reference(self) -> BuiltGoldens:
        """Nothing is recorded, since a version would match its own outputs."""

        def with_outputs(case: GoldenCase) -> GoldenCase:
            if not case.outputs:
                raise bad_goldens(
                    f"Case `{case.name}` has only inputs. Add what the framework gives for them, "
                    f"under the name of an output: {quoted(self._context.outputs)}."
                )
            return case

        cases = map(with_outputs, _distinctly_named(self._incoming()))
        pack = Content.of(write_pack(cases, self._workspace.scratch))
        summary = _summarize(read_pack(pack), self._context.notes)
        return BuiltGoldens(extents=pack.extents, summary=summary)

    def _incoming(self) -> Iterator[GoldenCase]:
        if self._request.upload is None:
            model = self._version.model
            count = GENERATED_RANDOM_CASES if random_operators(model.proto) else GENERATED_CASES
            yield from generate_cases(self._signature.inputs, self._runner.run_again, count, model)
            return
        raw = read_cases(Content(self._request.upload), self._context, self._workspace)
        if (first := next(raw, None)) is None:
            raise bad_goldens("The golden file holds no case.")
        fitter = Fitter(self._context, graph_classes(self._version.model))
        yield from map(fitter.fit, chain([first], raw))

    def _stored(self) -> Iterator[GoldenCase]:
        """The stored cases, in this version's names."""
        names, stored = self._request.version.golden_names, self._request.stored
        assert names is not None and stored is not None
        if not isinstance(names, Pairing):
            raise Conflict(names.code, names.detail)
        if missing := {port.name for port in self._signature.inputs} - set(names.inputs.values()):
            raise Conflict(
                "goldens_differ",
                f"The stored goldens lack the input {quoted(sorted(missing))}. Use `replace`.",
            )
        return (case.renamed(names) for case in read_pack(Content(stored.extents)))

    def _new_cases(self) -> Iterator[GoldenCase]:
        """The incoming cases whose inputs are not stored. None may contradict a stored one."""
        stored = StoredRows(self._stored)
        for case in self._incoming():
            novelty = stored.compare(case)
            if novelty.expectations.any():
                raise Conflict(
                    "goldens_differ",
                    f"Case `{case.row_name(int(novelty.expectations.argmax()))}` has the inputs "
                    "of a stored case, with other expected outputs or labels. Use `replace` to "
                    "start over.",
                )
            self._unstored_slices |= dict.fromkeys(novelty.slices)
            if novelty.inputs.any():
                yield case if novelty.inputs.all() else case.take(np.flatnonzero(novelty.inputs))

    def _unchanged(self, stored: StoredGoldens) -> BuiltGoldens:
        """The revision's own notes were shown when it was made."""
        summary = stored.summary.model_copy(update={"notes": list(self._slice_notes())})
        return BuiltGoldens(extents=None, summary=summary)

    def _slice_notes(self) -> Iterator[str]:
        if self._unstored_slices:
            yield (
                f"The stored cases lack the column {quoted(self._unstored_slices)}, or have other "
                "values in it. To slice by it as it was sent, use `replace`."
            )

    def _rerecorded(self) -> BuiltGoldens:
        assert self._request.stored is not None
        comparisons: dict[str, OutputComparison] = {}

        def recorded_again(case: GoldenCase) -> GoldenCase:
            completed = self._completed(replace(case, outputs={}, recorded={}))
            for old, new in paired([case], [completed]):
                for name, value in old.outputs.items():
                    comparison = comparisons.setdefault(name, OutputComparison(Tolerance()))
                    comparison.add(old.name, new.outputs[name], value)
            return completed

        notes = self._request.stored.summary.notes
        built = self._revision(map(recorded_again, self._stored()), notes)
        if built.extents is None:
            return built
        moved = {
            name: None if each.mismatch else each.max_abs_error
            for name, each in comparisons.items()
        }
        return built.model_copy(update={"moved": moved})

    def _revision(self, cases: Iterable[GoldenCase], notes: Iterable[str] = ()) -> BuiltGoldens:
        completed = map(self._completed, _distinctly_named(cases))
        pack = Content.of(write_pack(completed, self._workspace.scratch))
        stored = self._request.stored
        if stored is not None and self._repeats(stored, pack):
            return self._unchanged(stored)
        notes = dict.fromkeys([*notes, *self._context.notes, *self._slice_notes()])
        return BuiltGoldens(extents=pack.extents, summary=_summarize(read_pack(pack), [*notes]))

    def _repeats(self, stored: StoredGoldens, pack: Content) -> bool:
        """Whether the pack has the same cases as the stored revision, for the same tensors."""
        names = self._request.version.golden_names
        if not isinstance(names, Pairing):
            return False
        if any(old != new for side in (names.inputs, names.outputs) for old, new in side.items()):
            return False
        # The titles of an input's columns matter only where the policy slices by them.
        wanted = {name for rule in self._request.policy.tolerances.values() for name in rule.slices}
        packs = pack, Content(stored.extents)
        ours, theirs = (wanted.intersection(next(read_pack(p)).slice_names()) for p in packs)
        return ours == theirs and is_repeat(*map(read_pack, packs))

    def _completed(self, case: GoldenCase) -> GoldenCase:
        """The case with every expected output, the missing ones recorded from this version."""
        ports = {port.name: port for port in self._signature.outputs}
        missing = [name for name in ports if name not in case.outputs]
        # A declared shape can be out of date, so only a run can show that a value is wrong.
        first = case if case.rows is None else case.row(0)
        unexpected_shape = [
            name
            for name, value in first.outputs.items()
            if isinstance(value, np.ndarray) and not ports[name].accepts(value.shape)
        ]
        if not missing and not unexpected_shape:
            return case
        ran = replace(case, outputs=self._run(case))
        actual = ran if case.rows is None else ran.row(0)
        for name in unexpected_shape:
            given, real = (np.shape(np.asarray(each.outputs[name])) for each in (first, actual))
            if given != real:
                raise bad_goldens(
                    f"Output `{name}` of case `{first.name}` has the shape {shape_text(given)}, "
                    f"and the model gives {shape_text(real)}."
                )
        for name in missing:
            if non_finite_kinds(ran.outputs[name]):
                row = next(r for r in one_by_one([ran]) if non_finite_kinds(r.outputs[name]))
                raise Invalid(
                    "non_finite_output",
                    f"Output `{name}` holds {' and '.join(non_finite_kinds(row.outputs[name]))} "
                    f"in case `{row.name}`, so it is not recorded as golden. If that is right, "
                    "supply it as an expected output.",
                )
        return replace(
            case,
            outputs=ran.outputs | case.outputs,
            recorded=case.recorded | dict.fromkeys(missing, self._request.version.number or 0),
        )

    def _run(self, case: GoldenCase) -> Values:
        runner = self._case_runner
        self._workspace.progress(f"Recording case {case.name}")
        return runner.record(case)

    @cached_property
    def _case_runner(self) -> CaseRunner:
        return CaseRunner(self._runner, self._version.model)

    @cached_property
    def _runner(self) -> Runner:
        self._workspace.progress(LOADING)
        try:
            return self._version.runner()
        except Unrunnable as error:
            hint = "If a step can repair that, edit first, and add the goldens to the result."
            raise Unrunnable(f"No outputs can be recorded. {error.detail} {hint}") from None


def _names_after_renames(request: BuildGoldensRequest, workspace: Workspace) -> Pairing | None:
    """The names that the push's renames will give → the uploaded version's."""
    renames = [step for step in request.steps if isinstance(step, Rename | StandardizeNames)]
    if not renames:
        return None
    edit = Edit(
        ApplyStepsRequest(parent=request.version, steps=[], policy=request.policy), workspace
    )
    try:
        for step in renames:
            apply_step(edit, step)
    except StepRefused:
        if renames == leading_renames(request.steps):
            raise  # before a mistyped push has changed the goldens
        return None  # the steps before them may make the names that they need
    return pair_relatives(edit.identities(), request.version.identities)


def _distinctly_named(cases: Iterable[GoldenCase]) -> Iterator[GoldenCase]:
    """Make names unique, because a report identifies a case by its name alone."""
    uses: dict[str, int] = {}

    def distinct(given: str) -> str:
        name = given
        while name in uses:
            uses[given] += 1
            name = f"{given} ({uses[given]})"
        uses[name] = 1
        return name

    for case in cases:
        if case.rows is None:
            yield replace(case, name=distinct(case.name))
        else:
            yield replace(case, rows=np.array(list(map(distinct, case.rows)), object))


def _summarize(cases: Iterable[GoldenCase], notes: list[str]) -> GoldenSummary:
    summary = GoldenSummary(cases=0, inputs=[], outputs=[], notes=notes)
    for case in cases:
        gaps = [case.unlabelled.get(name, np.zeros(case.count, bool)) for name in case.labels]
        summary.cases += case.count
        summary.labelled_cases += case.count - int(np.all(gaps, axis=0).sum()) if gaps else 0
        summary.generated_cases += case.generated * case.count
        summary.inputs = [*dict.fromkeys([*summary.inputs, *case.inputs])]
        summary.outputs = [*dict.fromkeys([*summary.outputs, *case.outputs])]
        summary.recorded_from = sorted({*summary.recorded_from, *case.recorded.values()})
    return summary
