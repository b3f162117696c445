"""Choose the samples, and list the probes to make from them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from onnxgate.domain.signature import Port
from onnxgate_workers.engine.goldens.input_hints import Hint
from onnxgate_workers.engine.goldens.pack import GoldenCase, first_cases
from onnxgate_workers.engine.probes.branches import branch_probes, flags_of, switches_of
from onnxgate_workers.engine.probes.conditions import Conditions
from onnxgate_workers.engine.probes.mixing import batch_probes
from onnxgate_workers.engine.probes.probe import Family, Probe, TryControl
from onnxgate_workers.engine.probes.samples import Samples
from onnxgate_workers.engine.probes.sizes import LengthLimits, size_probes
from onnxgate_workers.engine.probes.tables import Table, table_probes
from onnxgate_workers.engine.probes.variations import input_probes, range_probes
from onnxgate_workers.engine.values import is_inexact, leaves

SAMPLE_COUNT = 3
_CASES_TO_CHOOSE_FROM = 9
_MAX_SAMPLE_VALUES = 2**16


def choose_cases(goldens: Iterable[GoldenCase], ports: Sequence[Port]) -> list[GoldenCase]:
    """A few of the first golden cases that fit: one of middle size, the largest, the smallest."""
    fitting = (
        case
        for case in goldens
        if all(port.name in case.inputs for port in ports) and case.fits(ports)
    )
    cases = sorted(first_cases(fitting, _CASES_TO_CHOOSE_FROM), key=_value_count)
    places = dict.fromkeys([len(cases) // 2, len(cases) - 1, 0]) if cases else {}
    return [GoldenCase(cases[place].name, cases[place].inputs) for place in places]


def samples_from(
    cases: Sequence[GoldenCase], ports: Sequence[Port], hints: Mapping[str, Hint], run: TryControl
) -> Samples:
    """Start from the first case, made smaller if it is a large batch, and varied if it is blank."""
    samples = Samples(ports, hints, cases)
    feed, name = samples.base, cases[0].name
    if (batch := samples.batch) and batch.size > 2 and samples.count() > _MAX_SAMPLE_VALUES:
        feed, name = (
            samples.resized(next(samples.shape_choices(batch, 2))),
            f"{name}, cut to 2 rows",
        )
    floats = [n for n, tensor in samples.tensors.items() if is_inexact(tensor.dtype)]
    if floats and all(np.unique(tensor).size < 2 for tensor in samples.tensors.values()):
        feed, name = samples.varied(feed, floats), f"{name}, with noise"
    if feed is not samples.base and run(Probe(name, feed)):
        return replace(samples, cases=[GoldenCase(name, feed, generated=True), *cases])
    return samples


@dataclass(frozen=True)
class Plan:
    samples: Samples
    conditions: Conditions
    tables: Sequence[Table]
    limits: LengthLimits
    is_random: bool

    def probes(self, control: TryControl) -> Family:
        """The kinds of probe take turns, so that each is covered if the time runs out."""
        samples, flags = self.samples, flags_of(self.samples, self.conditions)
        families = [
            *([] if self.is_random else [batch_probes(samples, flags, with_large=True)]),
            *(
                size_probes(samples, each, self.limits, switches_of(self.conditions, each.inputs))
                for each in samples.probed
            ),
            chain(input_probes(samples, flags), range_probes(samples, flags)),
            *(table_probes(samples, t, control) for t in self.tables if t.input not in flags),
            branch_probes(samples, self.conditions, control),
        ]
        return _in_turns(families)


def _in_turns(families: list[Family]) -> Iterator[Iterable[Probe]]:
    while families:
        for family in list(families):
            if (alternatives := next(family, None)) is None:
                families.remove(family)
            else:
                yield alternatives


def _value_count(case: GoldenCase) -> int:
    return sum(tensor.size for value in case.inputs.values() for _, tensor in leaves(value))
