"""Kept outputs count only where a run would give the same."""

import numpy as np
import pytest

from onnxgate.domain.artifacts import GOLDEN_OUTPUTS
from onnxgate.domain.lineage import pair_relatives
from onnxgate.domain.policy import Policy
from onnxgate_workers.engine.calls import GateRequest
from onnxgate_workers.engine.checks import kept_outputs
from onnxgate_workers.engine.checks.context import CheckContext
from tests.support.cases import parse
from tests.support.engine import EngineDriver
from tests.support.files import npz


@pytest.fixture
def context(tmp_path):
    driver = EngineDriver(tmp_path, parse("(float[2] x) => (float[2] y) { y = Neg(x) }"))
    driver.send(npz({"x": np.float32([1, 2])}))
    version = driver.first
    version.golden_names = pair_relatives(version.identities, version.identities)
    return CheckContext(GateRequest(candidate=version, goldens=driver.stored), driver.workspace)


@pytest.mark.parametrize(
    ("module", "name", "other"),
    [
        (np, "show_config", lambda mode: {"SIMD Extensions": {"found": ["another CPU's"]}}),
        (kept_outputs, "__version__", "99"),
    ],
)
def test_outputs_of_another_cpu_or_release_are_not_used(context, monkeypatch, module, name, other):
    version = context.request.candidate
    files = kept_outputs.files_to_keep(context, version, context.candidate_run)
    version.golden_outputs = files[GOLDEN_OUTPUTS]
    [result] = kept_outputs.kept_results(context, version)
    assert result.outputs["y"].tolist() == [-1, -2]

    monkeypatch.setattr(module, name, other)
    assert kept_outputs.kept_results(context, version) is None


def test_outputs_of_a_gpu_are_not_kept(context):
    run = context.candidate_run
    context.policy = Policy(runtime={"provider": "CUDAExecutionProvider"})
    assert kept_outputs.files_to_keep(context, context.request.candidate, run) == {}
