"""The candidate's outputs on the probes that the control ran."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from onnxgate.domain.lineage import Pairing
from onnxgate_workers.engine.graph.interface import numpy_dtype
from onnxgate_workers.engine.probes.probe import Trial
from onnxgate_workers.engine.probes.session import OutOfBudget, Session
from onnxgate_workers.engine.runtime import TimedOut, Unrunnable
from onnxgate_workers.engine.values import Value, is_inexact

#: A run hangs if it has not ended after this many seconds, and this many times the control's.
_HANG_SECONDS, _HANG_RATIO = 10, 100


@dataclass
class CandidateRuns:
    session: Session
    names: Pairing
    """The control's names → the candidate's."""
    seconds: float
    complete: bool = True
    """False once the time has run out."""

    def all_answered(self, trials: list[Trial]) -> Iterator[Trial]:
        deadline = None
        try:
            for trial in trials:
                if trial.probe.reach != "sample":
                    deadline = deadline or time.monotonic() + self.seconds
                    if time.monotonic() > deadline:
                        raise OutOfBudget
                if trial.restart:
                    self.session.release()
                with suppress(MemoryError):
                    yield self.answered(trial)
        except OutOfBudget:
            self.complete = False

    def answered(self, trial: Trial) -> Trial:
        """The trial with the candidate's outputs, in the control's names and float types."""
        names, signature = self.names, self.session.version.model.signature
        dtypes = {port.name: numpy_dtype(port.dtype) for port in signature.inputs}
        feed = {
            names.inputs[name]: _cast(value, dtypes.get(names.inputs[name]))
            for name, value in trial.probe.feed.items()
            if name in names.inputs
        }
        limit = None if trial.probe.reach == "sample" else max(self.seconds, _HANG_SECONDS)
        try:
            outputs = self.session.run(feed, limit)
        except TimedOut as error:
            if limit and limit < _HANG_RATIO * trial.seconds:
                raise OutOfBudget from None
            return replace(trial, error=error.detail)
        except Unrunnable as error:
            return replace(trial, error=error.detail)
        actual = {
            old: _as_float_of(outputs[new], trial.expected[old])
            for old, new in names.outputs.items()
        }
        return replace(trial, actual=actual)


def _cast(value: Value, dtype: np.dtype | None) -> Value:
    is_number = (
        isinstance(value, np.ndarray) and value.dtype != object and dtype not in (None, object)
    )
    with np.errstate(all="ignore"):
        return np.asarray(value, dtype) if is_number else value


def _as_float_of(value: Value, other: Value) -> Value:
    if not (isinstance(value, np.ndarray) and isinstance(other, np.ndarray)):
        return value
    return (
        _cast(value, other.dtype) if is_inexact(value.dtype) and is_inexact(other.dtype) else value
    )
