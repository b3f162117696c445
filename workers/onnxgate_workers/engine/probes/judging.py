"""Turn the results of both sides into findings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onnxgate.domain.probes import Precision
from onnxgate_workers.engine.comparison.measures import number_text, widened
from onnxgate_workers.engine.probes.mixing import Leak, leak_of
from onnxgate_workers.engine.probes.output_rules import Fault, OutputRule, described, relative_gap
from onnxgate_workers.engine.probes.probe import Trial
from onnxgate_workers.engine.values import is_inexact

#: An input has an effect if it moves an output by this share of its size,
_MIN_EFFECT: dict[Precision, float] = {"float32": 1e-2, "float16": 2e-2, "quantized": 5e-2}
#: and has none below this one.
_NO_EFFECT = 1e-6
#: What onnxruntime's OneHotEncoder says of a value that it was not fitted on.
_UNKNOWN_CATEGORY = "Unknown Category"


class Suspicion(NamedTuple):
    """A fault, and the probe that showed it."""

    fault: Fault
    trial: Trial
    output: str | None = None


@dataclass(frozen=True)
class Judge:
    trials: Sequence[Trial]
    """The first is the sample that the others were made from."""
    rules: Mapping[str, OutputRule]
    precision: Precision
    is_random: bool
    compares_sizes: bool

    def suspicions(self) -> Iterator[Suspicion]:
        yield from self._crashes()
        if not self.is_random:
            yield from self._mixing()
            yield from self._lost_inputs()
        for trial in self.trials:
            for output, rule in self.rules.items() if trial.error is None else ():
                if (fault := rule.fault(trial)) and (self.compares_sizes or fault.kind != "shape"):
                    yield Suspicion(fault, trial, output)

    @property
    def holds_values(self) -> bool:
        return any(rule.holds_values for rule in self.rules.values())

    def _crashes(self) -> Iterator[Suspicion]:
        for trial in self.trials:
            if trial.error is not None and (trial.probe.reach != "far" or self.holds_values):
                output = next(iter(self.rules))
                gave = f"`{output}` {described(trial.expected[output])}"
                blocks = self.holds_values or not self._retraining_explains(trial)
                yield Suspicion(Fault("crash", blocks, gave, trial.error), trial)

    def _retraining_explains(self, crash: Trial) -> bool:
        """A new model may have a smaller table, other categories, or a larger minimum size."""
        if crash.probe.reach == "short":
            # One that fails at 1 and runs at 2 has more likely squeezed the axis away.
            return not any(
                trial.probe.sizes.get(name, np.inf) <= max(size, 2)
                for name, size in crash.probe.sizes.items()
                for trial in self.trials
                if trial.error is None
            )
        return crash.probe.reach == "beyond_table" or _UNKNOWN_CATEGORY in str(crash.error)

    def _mixing(self) -> Iterator[Suspicion]:
        batches = {trial.probe.batch: trial for trial in self.trials if trial.probe.batch}
        expected = {letters: trial.expected for letters, trial in batches.items()}
        actual = {letters: trial.actual for letters, trial in batches.items()}
        for output in self.rules:
            before, after = leak_of(output, expected), leak_of(output, actual)
            if not before or not after or after.largest <= 10 * before.largest:
                continue
            blocks = after.mixes(self.precision)
            is_slight = self.precision == "quantized" and after.mixes("float32")
            if (blocks or is_slight) and not before.mixes(self.precision):
                fault = Fault("mixing", blocks, "the same alone and in a batch", leak_text(after))
                yield Suspicion(fault, batches[after.batch], output)

    def _lost_inputs(self) -> Iterator[Suspicion]:
        base = self.trials[0]
        for trial in self.trials:
            if not trial.probe.varies or trial.error is not None or base.error is not None:
                continue
            moved, lost = False, {}
            for output, rule in self.rules.items():
                ours = relative_gap(trial.actual[output], base.actual[output], rule.scale)
                theirs = relative_gap(trial.expected[output], base.expected[output], rule.scale)
                moved |= ours > _NO_EFFECT
                noise = 4 * rule.noise if rule.holds_values else 0
                if ours <= _NO_EFFECT and theirs > max(_MIN_EFFECT[self.precision], noise):
                    lost[output] = theirs
            # Rounding can leave a class as it was, and so can retraining.
            rules = (self.rules[output] for output in lost)
            held = [r.output for r in rules if r.is_strict or (r.holds_values and r.scale)]
            if held or (lost and not moved):
                output = next(iter(held or lost))
                change = f"a change of {min(lost[output], 1):.0%} of its size"
                yield Suspicion(Fault("lost_input", bool(held), change, "none"), trial, output)


def leak_text(leak: Leak) -> str:
    alone, in_batch = leak.alone.ravel(), leak.in_batch.ravel()
    gaps = (
        np.abs(widened(alone) - widened(in_batch)) if is_inexact(alone.dtype) else alone != in_batch
    )
    place = int(np.argmax(gaps))
    return f"{number_text(alone[place])} alone and {number_text(in_batch[place])} in a batch"
