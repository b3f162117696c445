"""Whose fault a failed load is, and which nodes a GPU provider leaves to the CPU.

No GPU is at hand, so a stand-in for the provider wraps a real session on the CPU.
"""

import onnxruntime
import pytest

from onnxgate_workers.engine import runtime
from tests.support.cases import parse
from tests.support.edits import Version

CUDA = "CUDAExecutionProvider"
POLICY = {"runtime": {"provider": CUDA}}
RELU = "(float[2,3] x) => (float[2,3] y) { [gate] y = Relu(x) }"


class WithoutKernels(onnxruntime.InferenceSession):
    def __init__(self, model, options, providers, **others):
        super().__init__(model, options, providers=["CPUExecutionProvider"], **others)

    def get_providers(self):
        return [CUDA, "CPUExecutionProvider"]


def without_driver(*_, **__):
    raise RuntimeError("CUDA failure 35: CUDA driver version is insufficient")


@pytest.fixture
def load(monkeypatch, tmp_path):
    def load(text, session):
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA])
        monkeypatch.setattr(onnxruntime, "InferenceSession", session)
        monkeypatch.setattr(runtime, "_load_nvidia_libraries", lambda: None)
        return Version.upload(parse(text), tmp_path, None, POLICY).checks["runtime_load"]

    return load


def test_a_provider_that_cannot_start_is_an_error_of_the_worker(load):
    check = load(RELU, without_driver)
    assert (check.outcome, "driver version is insufficient" in check.message) == ("error", True)


def test_a_model_that_a_working_provider_cannot_load_fails(load):
    assert load(RELU.replace("Relu", "Unheard"), WithoutKernels).outcome == "fail"


def test_the_report_lists_the_nodes_that_run_on_the_cpu(load):
    check = load(RELU, WithoutKernels)
    assert (check.outcome, check.details["cpu_nodes"]) == ("pass", ["gate (Relu)"])
    assert "1 node to the CPU" in check.message
