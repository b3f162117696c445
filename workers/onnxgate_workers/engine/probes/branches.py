"""Probes that take the If branches which the samples do not."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from onnxgate_workers.engine.probes.conditions import BRANCHES, Conditions
from onnxgate_workers.engine.probes.probe import Family, Probe, TryControl
from onnxgate_workers.engine.probes.samples import Samples
from onnxgate_workers.engine.probes.sizes import at_size
from onnxgate_workers.engine.values import Array, Values, is_inexact

_MAX_FLAG_SIZE = 4
_MAX_SETTINGS = 60
_MAX_OTHER_SIZES = 32


def branches_in(outputs: Values) -> set[int]:
    return set(np.flatnonzero(np.asarray(outputs.get(BRANCHES, ()))).tolist())


def flags_of(samples: Samples, conditions: Conditions) -> set[str]:
    """The inputs that only select a branch. Few of their values are valid."""
    return {name for name in conditions.on_values if _is_flag(samples.tensors.get(name))}


def switches_of(conditions: Conditions, inputs: set[str]) -> list[int]:
    """The sizes around which the inputs' shapes select another branch."""
    limits = {size for name in inputs for size in conditions.on_sizes.get(name, ())}
    return [size + step for size in sorted(limits) if size > 3 for step in (0, 1, -1)][:12]


def branch_probes(samples: Samples, conditions: Conditions, control: TryControl) -> Family:
    """Search from the sample, and from each new branch for those nested in it.

    Only the first input that reaches a branch counts, so c + 1 is tried only if c / 2 did not do.
    """
    if not conditions.on_values:
        return
    starts = [Probe(samples.source, samples.base)]
    taken = branches_in(control(starts[0]) or {})
    flags = flags_of(samples, conditions)
    settings = (each for start in starts for each in _settings(samples, start, conditions))
    for setting in islice(settings, _MAX_SETTINGS):
        results = ((each, control(each)) for each in _at_other_sizes(samples, setting, conditions))
        probe, outputs = next(((p, outputs) for p, outputs in results if outputs), (setting, {}))
        # Without a trace, as for an If inside a Loop, every setting that runs counts.
        if outputs and (BRANCHES not in outputs or branches_in(outputs) - taken):
            if BRANCHES in outputs:
                taken |= branches_in(outputs)
                starts.append(probe)
            yield [probe]
            yield from _inside(samples, probe, flags)


def _inside(samples: Samples, probe: Probe, flags: set[str]) -> Family:
    """A few more probes of a branch that was just reached."""
    feed = samples.varied(probe.feed, [name for name in samples.tensors if name not in flags])
    yield [replace(probe, how=f"{probe.how}, and other values", feed=feed)]
    inside = samples.starting_from(feed)
    for variable in inside.probed[:5]:
        now = variable.size
        for size in (3,) if variable == inside.batch else (now // 2, 2 * now + 1):
            how = f"{probe.how}, and `{variable.name}` at {size}"
            yield [replace(p, how=how, reach=probe.reach) for p in at_size(inside, variable, size)]


def _settings(samples: Samples, start: Probe, conditions: Conditions) -> Iterator[Probe]:
    joint = "with" if start.feed is samples.base else "and"
    for name, constants in conditions.on_values.items():
        tensor = start.feed.get(name)
        if not isinstance(tensor, np.ndarray) or tensor.dtype == object or not tensor.size:
            continue
        reach = start.reach if _is_flag(tensor) else "far"
        for how, values in _values_around(tensor, sorted(constants)):
            if not np.array_equal(values, tensor):
                feed = start.feed | {name: values}
                yield Probe(f"{start.how} {joint} `{name}` {how}", feed, reach, start.sizes)


def _values_around(tensor: Array, constants: list[float]) -> Iterator[tuple[str, Array]]:
    spread = float(np.ptp(tensor.astype(np.float64))) or 1.0
    with np.errstate(all="ignore"):
        for c in constants:
            if _is_flag(tensor) or not is_inexact(tensor.dtype):
                for value in (c, c / 2, c + 1, c - 1, 2 * c):
                    filled = np.full(tensor.shape, value).astype(tensor.dtype)
                    yield f"at {filled.flat[0]}", filled
                continue
            centered = tensor.astype(np.float64) - tensor.mean(dtype=np.float64)
            for center, scale in ((c + spread, 1), (c - spread, 1), (0, 1e-4), (0, 10), (c, 0)):
                yield f"around {center:.3g}", (centered * scale + center).astype(tensor.dtype)


def _at_other_sizes(samples: Samples, probe: Probe, conditions: Conditions) -> Iterator[Probe]:
    """The probe, then the same at the sizes that its branch might need."""
    yield probe
    inside = samples.starting_from(probe.feed)
    for variable in inside.lengths[:3]:
        size = variable.size
        mentioned = sorted(conditions.sizes_inside, key=lambda each: abs(each - size))
        sizes = dict.fromkeys([size // 2, size * 2, size // 4, size * 4, *mentioned])
        for other in islice((each for each in sizes if each != size), _MAX_OTHER_SIZES):
            for each in islice(at_size(inside, variable, other), 1):
                how = f"{probe.how} and `{variable.name}` at {other}"
                yield replace(each, how=how, reach=probe.reach)


def _is_flag(tensor: Array | None) -> bool:
    return tensor is not None and tensor.size <= (1 if is_inexact(tensor.dtype) else _MAX_FLAG_SIZE)
