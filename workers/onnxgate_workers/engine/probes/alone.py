"""Probe a model with no control. Nothing shows what it should do, so findings are warnings."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from onnxgate.domain.probes import Coverage, Finding
from onnxgate_workers.engine.goldens.input_hints import input_hints
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph.precision import precision_of
from onnxgate_workers.engine.probes.branches import flags_of
from onnxgate_workers.engine.probes.conditions import conditions_of
from onnxgate_workers.engine.probes.findings import sizes_covered
from onnxgate_workers.engine.probes.judging import leak_text
from onnxgate_workers.engine.probes.mixing import batch_faults, batch_probes, leak_of
from onnxgate_workers.engine.probes.output_rules import described
from onnxgate_workers.engine.probes.probe import Probe, Trial
from onnxgate_workers.engine.probes.samples import Samples, Variable
from onnxgate_workers.engine.probes.session import OutOfBudget, Session
from onnxgate_workers.engine.probes.sizes import at_size
from onnxgate_workers.engine.runtime import TimedOut, Unrunnable


@dataclass
class AloneResult:
    coverage: Coverage
    findings: list[Finding]
    batch_faults: list[str]


@dataclass
class Alone:
    session: Session
    cases: Sequence[GoldenCase]
    seconds: float
    _trials: list[Trial] = field(default_factory=list)
    _deadline: float | None = None

    def result(self, probed: Iterable[tuple[str, int]]) -> AloneResult:
        """`probed` lists the axes that a control covered. Nothing is said of those."""
        model, probed = self.session.version.model, set(probed)
        samples = Samples(model.signature.inputs, input_hints(model), self.cases)
        precision = None if self.session.is_random else precision_of(model)
        variables = [
            each
            for each in samples.probed
            if (each.axes[0].input, each.axes[0].position) not in probed
        ]
        found: list[Finding] = []
        faults: list[str] = []
        complete = False
        with suppress(OutOfBudget):
            flags = flags_of(samples, conditions_of(model))
            batches = [self._run(probe) for each in batch_probes(samples, flags) for probe in each]
            results = {t.probe.batch or "": t.actual for t in batches if t.error is None}
            faults = list(batch_faults(results, precision))
            found += filter(None, (self._fixed_size(samples, each) for each in variables))
            if precision and samples.batch in variables:
                leaks = {name: leak_of(name, results) for name in results.get("A", ())}
                found += (
                    _warning("mixing", _MIXES.format(name, leak_text(leak)), batches[0], name)
                    for name, leak in leaks.items()
                    if leak and leak.mixes(precision)
                )
            complete = True
        ran = [trial for trial in self._trials if trial.error is None]
        coverage = Coverage(
            control=None, probes=len(ran), sizes=sizes_covered(samples, ran), complete=complete
        )
        return AloneResult(coverage, found[:3], faults)

    def _fixed_size(self, samples: Samples, variable: Variable) -> Finding | None:
        """A finding if a dimension that is declared dynamic runs at no other size."""
        sizes = {trial.probe.sizes.get(variable.name) for trial in self._trials if not trial.error}
        if sizes - {None, variable.size}:
            return None
        failed = []
        for probe in _other_sizes(samples, variable):
            if (trial := self._run(probe)).error is None:
                return None
            failed.append(trial)
        if not failed:
            return None
        tried = ", ".join(map(str, sorted({t.probe.sizes[variable.name] for t in failed})))
        message = (
            f"`{variable.name}` is declared dynamic, and the model runs at {variable.size} but "
            f"not at {tried}: {str(failed[0].error).rstrip('.')}."
        )
        return _warning("crash", message, failed[0])

    def _run(self, probe: Probe) -> Trial:
        if self._deadline and time.monotonic() > self._deadline:
            raise OutOfBudget
        try:
            trial = Trial(probe, {}, actual=self.session.run(probe.feed, self.seconds))
        except (TimedOut, MemoryError):
            raise OutOfBudget from None
        except Unrunnable as error:
            trial = Trial(probe, {}, error=error.detail)
        self._deadline = self._deadline or time.monotonic() + self.seconds
        self._trials.append(trial)
        return trial


_MIXES = "The samples of a batch affect each other: `{}` holds {}."


def _other_sizes(samples: Samples, variable: Variable) -> Iterator[Probe]:
    size = variable.size
    sizes = (2 * size,) if variable == samples.batch else (size + 1, 2 * size, size // 2, size + 32)
    for other in sizes:
        yield from at_size(samples, variable, other)


def _warning(kind: str, message: str, trial: Trial, output: str | None = None) -> Finding:
    inputs = {name: described(value) for name, value in trial.probe.feed.items()}
    return Finding.model_validate(
        {"kind": kind, "outcome": "warn", "message": message, "output": output}
        | {"probe": trial.probe.how, "inputs": inputs}
    )
