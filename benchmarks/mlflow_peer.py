"""An MLflow server on SQLite with two processes, and a client that has finished its imports."""

from functools import cached_property
from pathlib import Path
from uuid import uuid4

from tests.serving.peers import MlflowServer, Peer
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

    def alias_url(self, path: Path) -> str:
        self.log_model(path, name := uuid4().hex)
        return f"{self.url}/api/2.0/mlflow/registered-models/alias?name={name}&alias=production"

    def stored_bytes(self) -> int:
        return bytes_in(self._folder / "artifacts")

    @cached_property
    def _client(self) -> Peer:
        return Peer(self._folder)
