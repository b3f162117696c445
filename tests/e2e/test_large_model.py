"""A 1 GB model costs its graph to rename, and little memory to carry."""

import filecmp
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.models import run
from tests.support.real_models import build_large_model
from tests.support.servers import Server, bytes_in, descendants

FEED = {"x": np.ones((1, 2048), np.float32)}


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="it reads memory from /proc")
def test_the_1_gb_model_goes_through(tmp_path, samples):
    build_large_model(large := tmp_path / "large.onnx")
    with Server(tmp_path / "server", "--workers", 1) as server, server.client() as client:
        assert client.push("large", large, goldens=samples.npz(**FEED)).verdict == "passed"
        before = bytes_in(server.data_dir)

        job = client.edit("large", 1, standardize=True, publish="production")

        assert job.publication.state == "published"
        assert bytes_in(server.data_dir) - before < 0.01 * large.stat().st_size
        assert filecmp.cmp(client.pull("large", 1, tmp_path / "pulled"), large, shallow=False)
        served = client.pull("large", "production", tmp_path / "pulled")
        web = [pid for pid, args in descendants(server.pid).items() if "onnxgate api" in args]
        assert len(web) == 3 and max(map(peak_memory, web)) < 200e6

    [expected] = run(large, FEED).values()
    assert run(served, {"input_0": FEED["x"]})["output_0"].tobytes() == expected.tobytes()
    shutil.rmtree(tmp_path)
