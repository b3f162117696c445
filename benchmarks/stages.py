"""When each stage of a rename begins and ends, timed inside a worker with no HTTP or broker."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch
from uuid import uuid4

from benchmarks.measuring import row
from benchmarks.setups import Fixtures, Sample
from onnxgate.registry.jobs import results
from onnxgate.settings import Settings
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.content import BLOCK, Content
from onnxgate_workers.jobs import blob_writer
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.sandbox import Sandbox
from tests.support.in_process import InProcessRegistry

_ROUNDS = 9
_CALLS = {
    calls.EDIT: "Read the graph, rename, write the graph",
    calls.GATE: "Lay the file out, load it, run the case, judge",
    calls.DESCRIBE: "Describe the result",
}


class Timeline:
    def __init__(self, patches: ExitStack) -> None:
        self.spans: dict[str, list[tuple[float, float]]] = defaultdict(list)
        self.zero = 0.0
        self._patches = patches

    def watch(self, owner: object, name: str, label: Callable[..., str | None]) -> None:
        """Time the calls of a function. `label` is given its arguments, and names the stage."""
        original = getattr(owner, name)

        def timed(*arguments: Any, **options: Any) -> Any:
            began = time.perf_counter() - self.zero
            result = original(*arguments, **options)
            if stage := label(*arguments):
                self.spans[stage].append((began, time.perf_counter() - self.zero))
            return result

        self._patches.enter_context(patch.object(owner, name, timed))

    def medians(self) -> list[tuple[float, float, str]]:
        return sorted(
            (median(began for began, _ in spans), median(ended for _, ended in spans), stage)
            for stage, spans in self.spans.items()
        )


def measure(fixtures: Fixtures) -> None:
    with closing(Sandbox(Settings())) as sandbox:
        for sample in (fixtures.minilm, fixtures.large):
            with InProcessRegistry(fixtures.new(), sandbox) as inproc:
                for began, ended, stage in _timeline(inproc, sample).medians():
                    row(f"{stage}, {sample.name}", f"{began * 1000:,.0f} to {ended * 1000:,.0f} ms")


def _timeline(inproc: InProcessRegistry, sample: Sample) -> Timeline:
    client = inproc.client()
    client.push("m", sample.path, goldens=sample.goldens)
    with ExitStack() as patches:
        timeline = Timeline(patches)
        timeline.watch(client, "edit", lambda *_: "The whole rename")
        timeline.watch(Attempt, "call", lambda _, call, *__: _CALLS[call])
        timeline.watch(Content, "sha256", partial(_hashing, inproc.registry.settings.scratch_dir))
        timeline.watch(blob_writer, "store", lambda *_: "Sync the new blob")
        timeline.watch(results, "record_edit", lambda *_: "Commit the version and its report")
        for _ in range(_ROUNDS):
            timeline.zero = time.perf_counter()
            assert client.edit("m", 1, rename={sample.output: uuid4().hex}).verdict == "passed"
    return timeline


def _hashing(scratch: Path, content: Content) -> str | None:
    if len(content) < BLOCK:
        return None
    is_new = any(scratch in Path(extent.path).parents for extent in content.extents)
    return "Hash the result" if is_new else "Verify the parent's SHA-256"
