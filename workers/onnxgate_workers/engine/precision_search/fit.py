"""Choose the plain step that stands for one with `fit: true`."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from onnxgate.domain.errors import StepRefused, byte_size, counted, quoted
from onnxgate.domain.lineage import pair_relatives
from onnxgate.domain.recipes import searches
from onnxgate.domain.steps import Step, ToFloat16
from onnxgate_workers.engine.calls import ApplyStepsRequest
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.precision_search import choices, ranking
from onnxgate_workers.engine.precision_search.choices import LoweringStep
from onnxgate_workers.engine.precision_search.judge import Judge
from onnxgate_workers.engine.precision_search.search import fewest_to_keep
from onnxgate_workers.engine.precision_search.trials import Trials
from onnxgate_workers.engine.steps.edit import Edit

#: Of the time, to measure what each node's error does to the outputs.
_RANKING_SHARE = 0.25
#: Of the time. The rest is for a second search, if the first one's result fails its proof.
_FIRST_SEARCH_SHARE = 0.8


def fitted(edit: Edit, request: ApplyStepsRequest, index: int) -> Step:
    """The recipe's step at `index`: as it is or, if it has `fit`, as the search chooses it."""
    step = request.steps[index]
    if not (isinstance(step, LoweringStep) and step.fit):
        return step
    seconds = step.fit_seconds
    if limit := edit.workspace.config.job_seconds:  # the other half is for the proof
        seconds = min(seconds, limit / 2 / sum(map(searches, request.steps)))
    later = [each for each in request.steps[index + 1 :] if not searches(each)]
    return _Fit(edit, request, step, later, seconds).choose()


@dataclass(frozen=True)
class _Miss:
    kept: int
    size: int
    fault: str


class _Fit:
    """`later` are the steps after `step`. No trial starts once `seconds` have passed."""

    def __init__(
        self,
        edit: Edit,
        request: ApplyStepsRequest,
        step: LoweringStep,
        later: Sequence[Step],
        seconds: float,
    ) -> None:
        if request.goldens is None:
            raise StepRefused("`fit` judges each choice on the goldens. Give the model goldens.")
        self._started, self._seconds, self._timed_out = time.monotonic(), seconds, False
        edit.workspace.progress("Fitting: checking the model as it is")
        sort_model(edit.model.proto)
        self._edit = edit
        self._trials = Trials(edit, request, later)
        self._judge = Judge(request, request.goldens, self._trials.original)
        self._nodes = choices.keepable_nodes(edit.model, step)
        is_float16 = isinstance(step, ToFloat16)
        self._overflowing = ranking.overflowing(edit, self._nodes) if is_float16 else []
        self._written = step
        self._step = choices.option_sets(step)[0]
        self._misses: list[_Miss] = []
        self._count = 0

    def choose(self) -> LoweringStep:
        """The step to apply. What was found goes into the edit's notes."""
        if not self._overflowing and self._changes_nothing([]):
            return self._step
        kept: list[str] | None = []
        if not self._choose_options():
            has_time = partial(self._has_time, _FIRST_SEARCH_SHARE)
            kept = fewest_to_keep(self._ranking, self._passes, has_time) if has_time() else None
        if kept is not None and not self._passes(kept, proof=True):
            order = list(dict.fromkeys([*kept, *self._ranking]))
            proves = partial(self._passes, proof=True)
            kept = fewest_to_keep(order, proves, self._has_time, too_few=len(kept))
        if kept is None or self._changes_nothing(kept):
            raise StepRefused(" ".join(self._nearest()))
        self._edit.notes += self._notes(kept)
        return self._keeping(kept)

    def _choose_options(self) -> bool:
        """Take the first options that pass with no node kept, or else the most exact ones."""
        tried = []
        for step in choices.option_sets(self._written):
            self._step = step
            if self._passes([]):
                return True
            error = self._judge.differences(self._trials.of(self._keeping([]))).total
            tried.append((error, self._step, self._misses.pop()))
            if not self._has_time(_FIRST_SEARCH_SHARE):
                break
        _, self._step, miss = min(tried, key=lambda each: each[0])
        self._misses.append(miss)
        return False

    @cached_property
    def _ranking(self) -> list[str]:
        edit, trial = self._edit, self._trials.of(self._keeping([]))
        edit.workspace.progress("Fitting: measuring the error that each node adds")
        back = pair_relatives(self._trials.original.result.identities, edit.identities())
        cases = [case.renamed(back) for case in self._judge.differences(trial).worst_cases()]
        nodes = [each for each in self._nodes if each.address not in self._overflowing]
        until = time.monotonic() + _RANKING_SHARE * self._seconds
        return ranking.by_harm(
            edit, trial.after_step, nodes, cases, lambda: time.monotonic() < until
        )

    def _keeping(self, kept: list[str]) -> LoweringStep:
        return choices.keeping(self._step, self._addresses(kept))

    def _addresses(self, kept: list[str]) -> list[str]:
        wanted = {*kept, *self._overflowing}
        return [each.address for each in self._nodes if each.address in wanted]

    def _passes(self, kept: list[str], *, proof: bool = False) -> bool:
        self._count += 1
        count, action = len(self._addresses(kept)), "proving" if proof else "trying"
        self._edit.workspace.progress(
            f"Fitting, trial {self._count}: {action} {self._share(count)} in float32"
        )
        trial = self._trials.of(self._keeping(kept))
        if fault := self._judge.fault(trial, proof=proof):
            self._misses.append(_Miss(count, trial.size, fault))
        return not fault

    def _changes_nothing(self, kept: list[str]) -> bool:
        trial = self._trials.of(self._keeping(kept))
        return trial.after_step.proto == self._trials.original.after_step.proto

    def _has_time(self, share: float = 1) -> bool:
        has_time = time.monotonic() - self._started < share * self._seconds
        self._timed_out |= not has_time
        return has_time

    def _share(self, count: int) -> str:
        return f"{count:,} of {counted(len(self._nodes), 'node')}"

    def _notes(self, kept: list[str]) -> Iterator[str]:
        addresses, trial = self._addresses(kept), self._trials.of(self._keeping(kept))
        chosen = self._step.model_fields_set - self._written.model_fields_set
        options = f"set {quoted(sorted(chosen))} and " if chosen else ""
        names = f": {quoted(addresses)}" if addresses else ""
        yield f"`fit` {options}kept {self._share(len(addresses))} in float32{names}."
        if self._overflowing:
            yield (
                f"On the goldens, the values at {quoted(self._overflowing)} are too large for "
                "float16."
            )
        searched, total = (
            each.summary.cases for each in (self._judge.search_goldens, self._judge.all_goldens)
        )
        cases = counted(total, "golden case")
        on = f"{searched:,} of {cases}, and proved its choice on all" if searched < total else cases
        yield f"It made {counted(self._count, 'trial')} on {on}."
        if self._timed_out:
            yield f"It stopped at its limit of {self._seconds:g} s, so fewer nodes may be enough."
        self._edit.workspace.progress("Fitting: measuring latency")
        before, after = self._judge.milliseconds(trial)
        size = self._trials.original.size
        yield (
            f"The size went from {byte_size(size)} to {byte_size(trial.size)} "
            f"({trial.size / size:.0%}), and the latency from {before:.3g} ms to {after:.3g} ms."
        )

    def _nearest(self) -> Iterator[str]:
        limit = f" within its limit of {self._seconds:g} s" if self._timed_out else ""
        yield f"`fit` found no choice that passes{limit}."
        if self._misses:
            nearest = max(reversed(self._misses), key=lambda miss: miss.kept)
            yield (
                f"The nearest kept {self._share(nearest.kept)} in float32, at "
                f"{nearest.size / self._trials.original.size:.0%} of the size. {nearest.fault}"
            )
        else:
            yield "Every node would have to stay in float32."
        yield "Raise `fit_seconds`." if self._timed_out else "Loosen the policy's `tolerances`."
