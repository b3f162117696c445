"""An MLflow server on SQLite with two processes, and a client that has finished its imports."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from uuid import uuid4

from benchmarks.setups import Sample
from tests.support.peers import MlflowServer, Peer
from tests.support.servers import bytes_in, descendants, eventually, is_running

#: Only `log_model` is timed. The requirements are given, which spares it inferring them.
_LOG_MODEL = """
    import os, sys, time, mlflow, mlflow.onnx, onnx
    sys.stdout = sys.stderr = open(os.devnull, "w")
    mlflow.set_tracking_uri(url)
    model = onnx.load(path)
    with mlflow.start_run():
        started = time.perf_counter()
        mlflow.onnx.log_model(
            model, name="model", registered_model_name=name, pip_requirements=["onnx"]
        )
        result = time.perf_counter() - started
    mlflow.MlflowClient().set_registered_model_alias(name, "production", "1")
"""
#: The usual script's work, on a registered version and in a process that is warm.
_RENAME = """
    import time, mlflow, mlflow.onnx, numpy, onnx, onnxruntime
    started = time.perf_counter()
    model = mlflow.onnx.load_model(f"models:/{name}/1")
    old = model.SerializeToString()
    for node in model.graph.node:
        node.output[:] = ["renamed" if each == output else each for each in node.output]
    model.graph.output[0].name = "renamed"
    onnx.checker.check_model(model)
    feed = dict(numpy.load(goldens))
    numpy.testing.assert_equal(*[
        onnxruntime.InferenceSession(each, providers=["CPUExecutionProvider"]).run(None, feed)
        for each in (old, model.SerializeToString())
    ])
    with mlflow.start_run():
        mlflow.onnx.log_model(
            model, name="model", registered_model_name=name, pip_requirements=["onnx"]
        )
    result = time.perf_counter() - started
"""


class Mlflow(MlflowServer):
    def __init__(self, folder: Path, *, job_runner: bool = False) -> None:
        folder.mkdir()
        self._folder = folder
        super().__init__(folder, processes=2, job_runner=job_runner)

    def __exit__(self, *_: object) -> None:
        if "_client" in vars(self):
            self._client.close()
        family = descendants(self.pid).keys()
        self.stop()
        eventually(lambda: not any(map(is_running, family)), "MLflow's children, which end late")

    def log_model(self, path: Path, name: str | None = None) -> float:
        """The seconds that it took."""
        return float(self._client(_LOG_MODEL, url=self.url, path=path, name=name or uuid4().hex))

    def renaming(self, sample: Sample) -> Callable[[], float]:
        """Register a sample. Returns a function that renames its output and times that."""
        self.log_model(sample.path, name := uuid4().hex)
        values = {"name": name, "output": sample.output, "goldens": sample.goldens}
        return partial(self._client, _RENAME, **values)

    def alias_url(self, path: Path) -> str:
        self.log_model(path, name := uuid4().hex)
        return f"{self.url}/api/2.0/mlflow/registered-models/alias?name={name}&alias=production"

    def stored_bytes(self) -> int:
        return bytes_in(self._folder / "artifacts")

    @cached_property
    def _client(self) -> Peer:
        return Peer(self._folder)
