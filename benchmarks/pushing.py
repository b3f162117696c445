"""A team's usual pushes, each beside what it replaces. All default checks are on."""

import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import numpy as np
import onnx
import onnxruntime

from benchmarks import renaming
from benchmarks.measuring import ROUNDS, duration, in_turn, megabytes, peak_memory, seconds, table
from benchmarks.setups import Fixtures, Running
from benchmarks.tables import POLICY, write_forest, write_table
from onnxgate.domain.probes import PROBES_CHECK
from onnxgate.settings import Settings
from onnxgate_workers.engine.calls import WorkerConfig, Workspace
from onnxgate_workers.engine.checks import CHECKS
from onnxgate_workers.engine.checks.context import CheckContext
from tests.support.probing import Prober
from tests.support.real_inputs import as_goldens, sentences, text_line_feeds
from tests.support.real_models import REAL_MODELS

Timer = Callable[[], float]

_ROWS = 20_000
_GROWING_ROWS = (100_000, 1_000_000)
_IMAGES = 1000
_SENTENCES = 250


def measure(fixtures: Fixtures, registries: dict[str, Running]) -> None:
    row = table("Work", *registries, "Alternative", "serve takes")

    def compare(work: str, peer: str, theirs: Timer, ours: Callable[[Running], Timer]) -> None:
        times = in_turn({peer: theirs} | {name: ours(each) for name, each in registries.items()})
        cells = [duration(times[name]) for name in registries]
        ratio = times["serve"] / times[peer]
        row(work, *cells, f"{peer} {duration(times[peer])}", f"{ratio:.2f}x as long")

    forests = [write_forest(fixtures.new(".onnx"), week) for week in range(ROUNDS + 2)]
    csv = write_table(fixtures.new(".csv"), _ROWS)
    command = [sys.executable, Path(__file__).with_name("evaluation_script.py"), *forests[:2], csv]
    script = partial(seconds, partial(subprocess.check_call, command))
    work = f"`onnxgate push` of a retrained forest, judged on {_ROWS:,} stored rows"
    compare(work, "script", script, partial(_weekly_push, forests, csv))
    work = "The first such push, with the CSV"
    compare(work, "script", script, lambda each: lambda: _first_push(each, forests[0], csv)[1])

    classifier = REAL_MODELS["ocr_classifier"].path()
    feeds = list(text_line_feeds(islice(cycle(sentences(_SENTENCES)), _IMAGES)))
    upload = partial(_upload, fixtures, classifier, as_goldens(feeds, fixtures.new()))
    work = f"Upload to verdict, the OCR classifier on {_IMAGES:,} stored images"
    compare(work, "warm loop", _warm_loop(classifier, feeds), upload)

    script = partial(renaming.time_script, fixtures.minilm, fixtures.new(".onnx"))
    compare("Rename to verdict, MiniLM", "script", script, partial(_rename, fixtures))

    row("What the check `probes` adds to an upload of MiniLM", duration(_probing(fixtures)))
    _measure_growth(fixtures, registries["serve"], forests)


def _measure_growth(fixtures: Fixtures, registry: Running, forests: list[Path]) -> None:
    """Sampling the memory takes CPU time, so it has runs of its own."""
    sizes = (f"{rows:,} rows" for rows in _GROWING_ROWS)
    row = table("`onnxgate push` of the forest, on serve", *sizes, "Growth")
    figures = []
    for rows in _GROWING_ROWS:
        parquet = write_table(fixtures.new(".parquet"), rows)
        model, first = _first_push(registry, forests[0], parquet)
        peak = partial(peak_memory, registry.server.pid)
        retrained = _push(registry, model, forests[1])
        first_peak = peak(partial(_first_push, registry, forests[0], parquet))
        figures.append(
            (first, retrained, first_peak, peak(partial(_push, registry, model, forests[2])))
        )
    measures = {
        "The first, with the Parquet file": duration,
        "A retrained one": duration,
        "Peak memory of the first": megabytes,
        "Peak memory of a retrained one": megabytes,
    }
    for (work, text), few, many in zip(measures.items(), *figures, strict=True):
        row(work, text(few), text(many), f"{many / few:.1f}x")


def _push(registry: Running, model: str, *arguments: object) -> float:
    """The whole command, from the start of its interpreter."""

    def push() -> None:
        words = ("push", model, *arguments, "--publish", "production")
        done = registry.server.cli(*words, token=registry.token)
        assert done.returncode == 0, done

    return seconds(push)


def _first_push(registry: Running, forest: Path, goldens: Path) -> tuple[str, float]:
    registry.client.set_policy(model := uuid4().hex, POLICY)
    return model, _push(registry, model, forest, "--goldens", goldens)


def _weekly_push(forests: list[Path], goldens: Path, registry: Running) -> Timer:
    """Each forest is new to the registry, and is compared with the one before it."""
    model, _ = _first_push(registry, forests[0], goldens)
    later = iter(forests[1:])
    return lambda: _push(registry, model, next(later))


def _warm_loop(model: Path, feeds: list[Mapping[str, np.ndarray]]) -> Timer:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return partial(seconds, lambda: [session.run(None, feed) for feed in feeds])


def _upload(fixtures: Fixtures, model: Path, goldens: Path, registry: Running) -> Timer:
    name, exports = uuid4().hex, count()
    assert registry.client.push(name, model, goldens=goldens).verdict == "passed"

    def push(export: Path) -> None:
        assert registry.client.push(name, export).verdict == "passed"

    return lambda: seconds(partial(push, _exported_again(fixtures, model, next(exports))))


def _exported_again(fixtures: Fixtures, path: Path, number: int) -> Path:
    """Other bytes, so that no earlier version or report is given again."""
    model = onnx.load(path)
    model.doc_string = f"Export {number}"
    onnx.save(model, copy := fixtures.new(".onnx"))
    return copy


def _rename(fixtures: Fixtures, registry: Running) -> Timer:
    model = registry.push(fixtures.minilm)

    def rename() -> float:
        versions = []
        taken = seconds(lambda: versions.append(registry.rename(model, fixtures.minilm)))
        checks = {each.name: each for each in registry.client.report(model, *versions).checks}
        assert checks[PROBES_CHECK].details["inherited_from"] == 1, "a rename ran probes"
        return taken

    return rename


def _probing(fixtures: Fixtures) -> float:
    """No policy turns the check off, so it is timed in the engine, after the goldens have run."""
    minilm, check, times = REAL_MODELS["minilm"], CHECKS[PROBES_CHECK], []
    (scratch := fixtures.new()).mkdir()
    prober = Prober(scratch, minilm.path(), minilm.feed())
    prober.driver.workspace = Workspace(scratch, WorkerConfig(threads=Settings().job_threads))
    export = _exported_again(fixtures, minilm.path(), 0)

    def timed(context: CheckContext) -> None:
        assert not context.candidate_run.error
        times.append(seconds(partial(check, context)))

    def probe() -> float:
        prober.upload(export)
        return times[-1]

    with patch.dict(CHECKS, {PROBES_CHECK: timed}):
        return in_turn({"probes": probe})["probes"]  # the warm-up keeps the control's outputs
