"""The control's outputs on probes. Each is computed once, and kept for later candidates."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.pack import GoldenCase, read_pack, write_pack
from onnxgate_workers.engine.probes.probe import Probe, Trial
from onnxgate_workers.engine.probes.session import OutOfBudget, Session
from onnxgate_workers.engine.runtime import TimedOut, Unrunnable
from onnxgate_workers.engine.values import Values, leaves, non_finite_kinds

_MAX_KEPT_BYTES = 32 * 2**20
_MAX_HELD_BYTES = 512 * 2**20
#: One probe may take this share of the control's time.
_SHARE_PER_PROBE = 0.5


class ControlRuns:
    def __init__(
        self, session: Session, seconds: float, runtime: str, kept: Content | None
    ) -> None:
        """`runtime` tells apart outputs that another onnxruntime or provider gave."""
        self.session = session
        self._seconds = seconds
        self._runtime = runtime
        self._kept = {run.name: run for run in read_pack(kept)} if kept else {}
        self._used: dict[str, GoldenCase] = {}
        self._held_bytes = 0
        self._deadline: float | None = None
        self._in_step = False

    def start_clock(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    def outputs(self, probe: Probe) -> Values | None:
        """None if the control fails on the probe, or gives NaN or inf."""
        self._in_step = False
        return self._run(probe).outputs or None

    def trial(self, probe: Probe) -> Trial | None:
        """As `outputs`, for a probe that the candidate will run too.

        Random numbers match only while both sides run the same probes, so after any other run
        both start again.
        """
        if restart := self.session.is_random and not self._in_step:
            self.session.release()
        run = self._run(probe)
        self._in_step = bool(run.outputs)
        seconds = float(np.asarray(run.labels["seconds"]))
        return Trial(probe, run.outputs, seconds, restart) if run.outputs else None

    def to_keep(self, scratch: Path) -> Path | None:
        """A file of the outputs, or None if it would hold nothing new."""
        runs = [] if self.session.is_random else list(self._within_limit())
        return write_pack(runs, scratch) if {run.name for run in runs} - self._kept.keys() else None

    def _within_limit(self) -> Iterator[GoldenCase]:
        room = _MAX_KEPT_BYTES
        for run in (self._used | self._kept).values():
            if (size := _byte_count(run.outputs)) <= room:
                room -= size
                yield run

    def _run(self, probe: Probe) -> GoldenCase:
        key = hashlib.sha256(f"{self._runtime} {probe.digest}".encode()).hexdigest()
        run = None if self.session.is_random else self._used.get(key) or self._kept.get(key)
        if self._deadline and self._held_bytes > _MAX_HELD_BYTES:
            raise OutOfBudget
        if run is None:
            run = self._measured(key, probe)
        if run.outputs and key not in self._used:
            self._held_bytes += _byte_count(run.outputs) + _byte_count(probe.feed)
        if not run.generated:
            self._used[key] = run
        return run

    def _measured(self, key: str, probe: Probe) -> GoldenCase:
        start, outputs, by_chance = time.monotonic(), {}, False
        if self._deadline and start > self._deadline:
            raise OutOfBudget
        try:
            limit = self._seconds * _SHARE_PER_PROBE if self._deadline else None
            outputs = self.session.run(probe.feed, limit)
        except (TimedOut, MemoryError):
            by_chance = True
        except Unrunnable:
            pass
        if any(map(non_finite_kinds, outputs.values())):
            outputs = {}
        seconds: Values = {"seconds": np.array(time.monotonic() - start)}
        return GoldenCase(key, outputs=outputs, labels=seconds, generated=by_chance)


def _byte_count(values: Values) -> int:
    return sum(tensor.nbytes for value in values.values() for _, tensor in leaves(value))
