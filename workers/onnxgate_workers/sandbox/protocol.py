"""What a worker and its sandbox say to each other. It is all JSON: a child is not trusted."""

from pathlib import Path

from onnxgate.domain.base import Record
from onnxgate_workers.engine.calls import WorkerConfig

REQUEST_FILE = "request.json"
RESULT_FILE = "result.json"
MAX_MESSAGE_BYTES = 2**16


class Launch(Record):
    entry: str
    folder: Path
    config: WorkerConfig
    memory_bytes: int
    seconds: float
    unreadable: Path
    """Where the signing key is, if this machine has it."""


class Message(Record):
    """One line from the child, or from the zygote once the child is gone."""

    stage: str | None = None
    done: bool = False
    code: str | None = None
    detail: str = ""
    exit_code: int | None = None

    def line(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode() + b"\n"
