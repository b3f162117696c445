"""Checks that the tests install, most of them faulty."""

import hashlib
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from onnxgate.checks import Result

FAULTS = {
    "raises": lambda: 1 / 0,
    "raises_odd_text": lambda: sys.exit("nul\0 and \ud800"),
    "exits": lambda: sys.exit(0),
    "vanishes": lambda: os._exit(0),
    "aborts": os.abort,
    "is_killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "sleeps": lambda: time.sleep(600),
    "gives_nothing": lambda: None,
    "gives_true": lambda: True,
    "skips": lambda: Result("skip", "Not today."),
    "gives_an_object": lambda: Result("pass", "Fine.", {"figure": object()}),
}


def faulty(candidate):
    return FAULTS[candidate.options["fault"]]()


def recorder(candidate):
    [case] = candidate.cases()
    seen = {
        "sha256": hashlib.sha256(candidate.model_path.read_bytes()).hexdigest(),
        "ports": [port.name for port in candidate.signature.inputs + candidate.signature.outputs],
        "inputs": case.inputs,
        "outputs": case.outputs,
        "expected": case.expected,
        "options": candidate.options,
        "unknown": np.float32("nan"),
    }
    return Result("warn", "Seen.", seen)


def careless(candidate):
    candidate.model_path.write_bytes(b"optimized in place")
    candidate.options.clear()
    return Result("pass", "Done.")


def overwrites(candidate):
    for blob in Path(candidate.options["folder"]).glob("*/*"):
        blob.write_bytes(b"")
    return Result("pass", "Done.")
