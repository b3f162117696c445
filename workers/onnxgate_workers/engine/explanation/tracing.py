"""Tell the error that enters at a node from the error that the node only passes on.

The candidate runs twice. The first run shows which of the control's values each of its own stands
for. In the second, each node reads the control's values, so what still differs enters there.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from onnxgate.domain.inspection.counterparts import Counterparts
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import Runtime
from onnxgate_workers.engine.calls import Workspace
from onnxgate_workers.engine.explanation.differences import Difference, comparable, difference
from onnxgate_workers.engine.explanation.network import Network, NodeFailure
from onnxgate_workers.engine.explanation.output_errors import output_errors
from onnxgate_workers.engine.explanation.value_store import ValueStore
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.walk import names_read
from onnxgate_workers.engine.graph.weights import WeightScanner
from onnxgate_workers.engine.inspection.structure import structure_of
from onnxgate_workers.engine.runtime import Unrunnable
from onnxgate_workers.engine.values import Array, Value, Values

#: Below this, an error is float32's own rounding.
NOISE = 1e-6
_EQUAL = Difference(0.0)


@dataclass
class Measurement:
    """One value of the candidate, in one case."""

    value: str
    control_value: str | None
    case: str
    total: Difference
    entering: Difference = _EQUAL
    output_error: float | None = None
    failure: str | None = None
    """Why its node cannot run."""


@dataclass
class Trace:
    measurements: dict[str, Measurement]
    unpaired: set[str]
    """The values that were computed, and stand for none of the control's."""

    def suspects(self) -> list[Measurement]:
        """The largest entering error first. Equal ones stay in graph order."""
        found = (each for each in self.measurements.values() if each.entering.error > NOISE)
        return sorted(found, key=lambda each: -each.entering.error)


class Tracer:
    """`names` maps the control's inputs and outputs to the candidate's."""

    def __init__(
        self,
        control: OnnxModel,
        candidate: OnnxModel,
        names: Pairing,
        runtime: Runtime,
        workspace: Workspace,
    ) -> None:
        self.control = Network(control, runtime, workspace)
        self.candidate = Network(candidate, runtime, workspace)
        models = self.control.model, self.candidate.model
        old, new = (structure_of(model, WeightScanner(model)) for model in models)
        self.counterparts = Counterparts(old, new, names)
        self._names = names
        self._scratch = workspace.scratch

    def trace(
        self, case: GoldenCase, output_errors_for: int, has_time: Callable[[], bool] = lambda: True
    ) -> Trace:
        """Trace a case in the control's names, with the output error of the first suspects."""
        feed = case.renamed(self._names).inputs
        with TemporaryDirectory(dir=self._scratch) as folder:
            expected, actual = ValueStore(Path(folder)), ValueStore(Path(folder))
            try:
                for _ in self.control.run(case.inputs, expected):
                    pass
            except NodeFailure as failure:
                raise Unrunnable(failure.detail) from None
            trace, replaced = self._pair_values(case.name, feed, actual, expected)
            actual.clear()
            self._measure_entering(
                trace, self.candidate.run(feed, actual, replaced), actual, expected
            )
            wrong = _wrong_values(trace.suspects()[:output_errors_for], actual, expected)
            for name, error in output_errors(self.control, case.inputs, wrong):
                trace.measurements[name].output_error = error
                if not has_time():
                    break
        return trace

    def _pair_values(
        self, case: str, feed: Values, actual: ValueStore, expected: ValueStore
    ) -> tuple[Trace, dict[str, Callable[[], Value]]]:
        trace = Trace({}, set())
        replaced: dict[str, Callable[[], Value]] = {}
        try:
            for name in self.candidate.run(feed, actual):
                value = actual[name]
                if (closest := self._closest(name, value, expected)) is None:
                    trace.unpaired.add(name)
                    continue
                total, theirs = closest
                trace.measurements[name] = Measurement(name, theirs, case, total)
                if total.kind != "shape":
                    dtype = value.dtype if isinstance(value, np.ndarray) else None
                    replaced[name] = partial(_load_as, expected, theirs, dtype)
        except NodeFailure as failure:
            name, crash = next(filter(None, failure.node.output)), Difference(math.inf, "crash")
            option = next(iter(self.counterparts.options.get(name, ())), None)
            trace.measurements[name] = Measurement(
                name, option, case, crash, crash, failure=failure.detail
            )
        return trace, replaced

    def _closest(
        self, name: str, value: Value, expected: ValueStore
    ) -> tuple[Difference, str] | None:
        options = [each for each in self.counterparts.options.get(name, ()) if each in expected]
        found = [
            (difference(value, theirs), option)
            for option in options
            if comparable(value, theirs := expected[option])
        ]
        if name not in self.counterparts.same_origin:  # then another shape means another value
            found = [each for each in found if each[0].kind != "shape"]
        return min(found, key=lambda each: each[0], default=None)

    def _measure_entering(
        self, trace: Trace, run: Iterable[str], actual: ValueStore, expected: ValueStore
    ) -> None:
        misshapen: set[str] = set()
        with suppress(NodeFailure):  # the first run has recorded it
            for name in run:
                inherited = not misshapen.isdisjoint(names_read(self.candidate.producer(name)))
                found = trace.measurements.get(name)
                if found is None or found.control_value is None or found.failure:
                    misshapen.update([name] if inherited else [])
                    continue
                own = difference(actual[name], expected[found.control_value])
                misshapen.update([name] if own.kind == "shape" else [])
                # A node that undoes an earlier difference adds nothing, although it differs.
                added = min(own, found.total, key=lambda each: each.error)
                found.entering = _EQUAL if inherited and own.kind == "shape" else added


def _wrong_values(
    suspects: list[Measurement], actual: Mapping[str, Value], expected: Mapping[str, Value]
) -> dict[str, tuple[str, Callable[[], Array]]]:
    """For each suspect that can replace a value of the control: that value, and the replacement."""
    wrong: dict[str, tuple[str, Callable[[], Array]]] = {}
    for each in suspects:
        if each.control_value and each.entering.kind in ("values", "non_finite"):
            theirs = expected[each.control_value]
            if isinstance(theirs, np.ndarray):
                load = partial(_load_array, actual, each.value, theirs.dtype)
                wrong[each.value] = each.control_value, load
    return wrong


def _load_as(store: Mapping[str, Value], name: str, dtype: np.dtype[np.generic] | None) -> Value:
    return store[name] if dtype is None else _load_array(store, name, dtype)


def _load_array(store: Mapping[str, Value], name: str, dtype: np.dtype[np.generic]) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(store[name]).astype(dtype, copy=False)
