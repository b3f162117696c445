"""No process pays for libraries that it does not use."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from onnxgate import Client", ["flask", "sqlalchemy", "celery", "onnx", "numpy"]),
        (
            "import onnxgate.server.serve, onnxgate.server.app, onnxgate.server.http",
            ["onnx", "onnxruntime", "numpy", "onnxgate_workers", "alembic"],
        ),
        ("import onnxgate.cli.main", ["pydantic", "httpx", "rich"]),
        (
            "from onnxgate.cli import options; options.open_client().__enter__()",
            ["rich", "pygments", "click"],
        ),
        ("import onnxgate_workers.worker.app", ["onnx", "onnxruntime", "torch", "alembic"]),
    ],
)
def test_each_process_loads_only_what_it_needs(statement, unwanted):
    code = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )

    assert set(unwanted) & set(loaded.stdout.split()) == set()
