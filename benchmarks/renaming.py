"""From a rename request to its verdict, against the usual script and the bare runtime."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.measuring import (
    duration,
    family_seconds,
    in_turn,
    megabytes,
    peak_memory,
    row,
    seconds,
)
from benchmarks.setups import Running, Sample, Workshop
from tests.support.models import run


def measure(workshop: Workshop, registries: dict[str, Running]) -> None:
    for sample in (workshop.minilm, workshop.large):
        _measure_sample(workshop, registries, sample)


def _measure_sample(workshop: Workshop, registries: dict[str, Running], sample: Sample) -> None:
    result = workshop.new(".onnx")
    script = [sys.executable, Path(__file__).with_name("usual_script.py"), sample.path]
    script += [sample.goldens, sample.output, result]
    renames = {
        setup: partial(registry.rename, registry.push(sample), sample)
        for setup, registry in registries.items()
    }

    server = registries["serve"].server
    script_peaks: list[int] = []

    def usual() -> float:
        result.unlink(missing_ok=True)
        taken = seconds(lambda: script_peaks.append(1024 * int(subprocess.check_output(script))))
        os.sync()  # the script leaves its file unsynced, and the next contender must not pay
        return taken

    times = in_turn(
        {
            "script": usual,
            "bare": partial(seconds, partial(run, result, dict(np.load(sample.goldens)))),
        }
        | {setup: partial(seconds, rename) for setup, rename in renames.items()}
        | {"processor": partial(family_seconds, server.pid, renames["serve"])}
    )
    for setup in registries:
        work, ours = f"Rename → verdict, {sample.name}, {setup}", times[setup]
        row(
            work,
            duration(ours),
            f"script {duration(times['script'])}",
            f"{times['script'] / ours:.1f}x faster",
        )
        row(
            work,
            duration(ours),
            f"bare load and run {duration(times['bare'])}",
            f"{ours / times['bare']:.1f}x as long",
        )
    row(
        f"Processor time of that, {sample.name}, all of serve's processes",
        duration(times["processor"]),
        f"bare load and run {duration(times['bare'])}",
        f"{times['processor'] / times['bare']:.1f}x as much",
    )

    if sample is workshop.large:
        ours = partial(peak_memory, server.pid, renames["serve"])
        peaks = in_turn({"ours": ours}) | {"script": median(script_peaks)}
        row(
            f"Peak memory of that, {sample.name}, all of serve's processes",
            megabytes(peaks["ours"]),
            f"script {megabytes(peaks['script'])}",
            f"{peaks['ours'] / peaks['script']:.0%}",
        )
    result.unlink()
