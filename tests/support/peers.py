"""MLflow, kserve-storage and tritonclient, run from the environment that peers.txt describes."""

import json
import os
import subprocess
from textwrap import dedent

import pytest

from tests.support import ROOT
from tests.support.servers import Process, answers, free_port

PROGRAMS = ROOT / ".venv-peers" / "bin"

_LOOP = """
import json, os, sys, traceback
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    code, variables, environment = json.loads(line)
    before = dict(os.environ)
    os.environ.update(environment)
    try:
        exec(code, variables)
        reply = {"result": variables.get("result")}
    except Exception as error:
        traceback.print_exc()
        reply = {"error": f"{type(error).__name__}: {error}"}
    os.environ.clear()
    os.environ.update(before)
    print(json.dumps(reply, default=lambda array: array.tolist()), file=replies, flush=True)
"""


class PeerError(Exception):
    """What a peer raised."""


def program(name):
    if not (PROGRAMS / name).exists():
        pytest.skip("the peers are not installed; see tests/support/peers.txt")
    return PROGRAMS / name


def quiet_environment():
    """Without a developer's MLflow settings, and with all that calls home switched off."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")}
    return inherited | {
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    }


class Peer:
    """One interpreter for all tests, because importing the peers takes seconds."""

    def __init__(self, folder):
        self._process = subprocess.Popen(
            [program("python"), "-c", _LOOP],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=quiet_environment() | {"TMPDIR": str(folder)},
        )

    def close(self):
        self._process.communicate(timeout=60)

    def __call__(self, code, environment=None, **variables):
        """Run code that sees the variables, and give its `result`."""
        request = json.dumps([dedent(code), variables, environment or {}], default=str)
        print(request, file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply:
            raise PeerError(reply["error"])
        return reply["result"]


class MlflowServer(Process):
    def __init__(self, folder, processes=1, *, job_runner=False):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [
            *(program("mlflow"), "server", "--host", "127.0.0.1", "--port", port),
            *("--workers", processes, "--backend-store-uri", f"sqlite:///{folder}/mlflow.db"),
            *("--artifacts-destination", folder / "artifacts"),
        ]
        env = quiet_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": str(job_runner).lower()}
        super().__init__(command, folder / "log", cwd=folder, env=env)
        self.until(lambda: answers(f"{self.url}/health"), "MLflow")
