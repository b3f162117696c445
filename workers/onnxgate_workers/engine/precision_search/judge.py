"""Run the gate's own checks on a trial: on some of the goldens to search, and on all to prove."""

from collections.abc import Sequence

from onnxgate.domain.errors import StepRefused
from onnxgate.domain.lineage import pair_relatives
from onnxgate.domain.probes import PROBES_CHECK
from onnxgate.domain.reports import blocking
from onnxgate.domain.steps import Effect
from onnxgate_workers.engine.calls import ApplyStepsRequest, GateRequest, ParentInput, StoredGoldens
from onnxgate_workers.engine.checks.context import CheckContext
from onnxgate_workers.engine.checks.latency import median_milliseconds
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.explanation.outputs import OutputDifferences, compare_runs
from onnxgate_workers.engine.gate import run_check
from onnxgate_workers.engine.goldens.pack import read_pack, write_pack
from onnxgate_workers.engine.goldens.sampling import sample
from onnxgate_workers.engine.precision_search.trials import Trial

_SEARCH_CHECKS = ["regression"]
_PROOF_CHECKS = ["regression", PROBES_CHECK]
_MIN_SAMPLE, _MAX_SAMPLE = 32, 1000
_TRACED_CASES = 2


class Judge:
    def __init__(self, request: ApplyStepsRequest, goldens: StoredGoldens, original: Trial) -> None:
        self._request, self._original = request, original
        self.all_goldens = self.search_goldens = goldens
        size = min(max(goldens.summary.cases // 4, _MIN_SAMPLE), _MAX_SAMPLE)
        if 2 * size <= goldens.summary.cases:
            self.search_goldens = self._sampled(size)
        self._reference = self._context(original, self.search_goldens)
        fault = _fault(self._reference, _SEARCH_CHECKS)
        if fault and self.search_goldens is not goldens:  # a sample can miss a floor by chance
            self.search_goldens, self._reference = goldens, self._context(original, goldens)
            fault = _fault(self._reference, _SEARCH_CHECKS)
        if fault:
            raise StepRefused(f"`fit` cannot help, as the model fails without this step. {fault}")

    def fault(self, trial: Trial, *, proof: bool) -> str | None:
        """Why the gate would fail the trial."""
        if proof:
            return _fault(self._context(trial, self.all_goldens), _PROOF_CHECKS)
        return _fault(self._context(trial, self.search_goldens), _SEARCH_CHECKS)

    def differences(self, trial: Trial) -> OutputDifferences:
        """From the original's outputs."""
        identities = self._original.result.identities
        return compare_runs(
            self._reference.golden_cases,
            self._reference.candidate_run,
            self._context(trial, self.search_goldens).candidate_run,
            pair_relatives(identities, identities),
            _TRACED_CASES,
        )

    def milliseconds(self, trial: Trial) -> list[float]:
        """The time of a run of the original, and of the trial."""
        context = self._context(trial, self.search_goldens)
        return median_milliseconds(context, [self._original.result, trial.result])

    def _context(self, trial: Trial, goldens: StoredGoldens) -> CheckContext:
        request = GateRequest(
            candidate=trial.result,
            parent=ParentInput(**dict(self._original.result), effect=Effect.CHANGES),
            baselines=self._request.baselines,
            goldens=goldens,
            policy=self._request.policy,
        )
        return CheckContext(request, trial.workspace)

    def _sampled(self, size: int) -> StoredGoldens:
        cases = sample(lambda: read_pack(Content(self.all_goldens.extents)), size)
        pack = Content.of(write_pack(cases, self._original.workspace.scratch))
        summary = self.all_goldens.summary.model_copy(update={"cases": size})
        return StoredGoldens(extents=pack.extents, sha256=pack.sha256(), summary=summary)


def _fault(context: CheckContext, checks: Sequence[str]) -> str | None:
    results = filter(None, (run_check(name, context) for name in checks))
    return next((result.message for result in results if blocking([result])), None)
