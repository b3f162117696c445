"""`python -m onnxgate_workers`: one worker process, as `onnxgate worker` and `serve` start it."""

from onnxgate.logs import configure_logging
from onnxgate.settings import load_settings
from onnxgate_workers.worker import run_worker

settings = load_settings()
configure_logging(settings)
run_worker(settings)
