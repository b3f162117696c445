"""Probes with the sample's shapes and other values."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onnxgate_workers.engine.probes.probe import Family, Probe
from onnxgate_workers.engine.probes.samples import Samples
from onnxgate_workers.engine.probes.sizes import at_size
from onnxgate_workers.engine.values import Array

#: A decoder has dozens of caches. Those past this number come last.
_MAX_INPUTS = 8


def input_probes(samples: Samples, fixed: set[str]) -> Family:
    """Vary each input alone, to see its effect. The inputs in `fixed` select branches."""
    names = [name for name in samples.tensors if name not in fixed]
    for name in names[:_MAX_INPUTS]:
        feed = samples.varied(samples.base, [name])
        yield [Probe(f"{samples.source} with other values for `{name}`", feed, varies=name)]
    if len(names) > 1:
        feed = samples.varied(samples.base, names, seed=2)
        yield [probe := Probe(f"{samples.source} with other values for every input", feed)]
        yield from _shortened(samples, probe)
    for name in names[_MAX_INPUTS:]:
        feed = samples.varied(samples.base, [name])
        yield [Probe(f"{samples.source} with other values for `{name}`", feed, varies=name)]


def _shortened(samples: Samples, probe: Probe) -> Family:
    """The effect of a recurrent state fades, so a long input hides it."""
    varied = samples.starting_from(probe.feed)
    for variable in varied.lengths[:2]:
        yield [
            replace(each, how=f"{probe.how}, and `{variable.name}` at {size}")
            for size in (1, 2)
            for each in at_size(varied, variable, size)
        ]


def range_probes(samples: Samples, fixed: set[str]) -> Family:
    """Leave the sample's range, which shows a clamp or a sign that is handled wrongly."""
    floats = {
        name: tensor
        for name, tensor in samples.tensors.items()
        if tensor.dtype.kind == "f" and tensor.size > 1 and name not in {*fixed, *samples.hints}
    }
    changed = [dict(_far_values(tensor)) for tensor in floats.values()]
    for how in changed[0] if changed else ():
        feed = samples.base | {name: each[how] for name, each in zip(floats, changed, strict=True)}
        yield [Probe(f"{samples.source} with {how}", feed, "far")]


def _far_values(tensor: Array) -> Iterator[tuple[str, Array]]:
    random = np.random.default_rng(0)
    scale = float(np.abs(tensor[np.isfinite(tensor)], dtype=np.float64).mean()) or 1.0
    with np.errstate(all="ignore"):
        yield "negative values", -np.abs(tensor) - tensor.dtype.type(scale / 100)
        yield "random values", (random.standard_normal(tensor.shape) * scale).astype(tensor.dtype)
        yield "4 times its values", tensor * tensor.dtype.type(4)
