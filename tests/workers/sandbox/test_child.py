"""The sandbox's child on other systems than Linux."""

import os
from contextlib import closing

import pytest

from onnxgate.settings import Settings
from onnxgate_workers.sandbox import Sandbox
from tests.support.in_process import InProcessRegistry

#: Makes the sandbox's forks see macOS, and its answer to this limit.
MACOS = """
import os, resource, sys

def setrlimit(kind, limits, original=resource.setrlimit):
    if kind == resource.RLIMIT_DATA:
        raise ValueError("current limit exceeds maximum limit")
    original(kind, limits)

resource.setrlimit = setrlimit
os.register_at_fork(after_in_child=lambda: setattr(sys, "platform", "darwin"))
"""


@pytest.mark.slow
def test_jobs_run_on_macos_which_refuses_the_memory_limit(tmp_path, samples, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(MACOS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with closing(Sandbox(Settings())) as sandbox, InProcessRegistry(tmp_path, sandbox) as inproc:
        job = inproc.client().push("m", samples.model(), goldens=samples.goldens)
    assert job.verdict == "passed"
