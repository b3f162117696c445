"""Triton loads a config only if its outputs are those of onnxruntime's `get_outputs()`."""

import io
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from onnxgate import Problem
from onnxgate.domain.pools import WorkerRuntime
from onnxgate.registry.jobs.workers import record_heartbeat
from onnxgate.registry.publishing.runtime_signatures import STARTUP_SECONDS
from onnxgate_workers import local
from onnxgate_workers.worker.runtime_signatures import SignatureRecorder
from tests.support.cases import parse
from tests.support.models import FEED
from tests.support.real_models import OCR_DETECTOR, REAL_MODELS
from tests.support.servers import ONNXGATE, Process, environment
from tests.support.serving import (
    forget_runtime_signatures,
    heavy,
    outputs_that_triton_demands,
    publish,
    triton_ports,
)

pytestmark = pytest.mark.slow

VAGUE = "(float[N,3] x) => (float[A,B] y) { y = Relu(x) }"


def push(inproc, samples, model, feed=None, **options):
    onnx.save(model, path := samples.folder / "pushed.onnx")
    goldens = samples.npz(**feed or {"x": FEED})
    return inproc.client().push("m", path, goldens=goldens, publish="production", **options)


def bundled_config(inproc, ref="production", **params):
    answer = inproc.http().get(f"/models/m/versions/{ref}/bundles/triton.tar.gz", params=params)
    with tarfile.open(fileobj=io.BytesIO(answer.raise_for_status().content)) as archive:
        return archive.extractfile("m/config.pbtxt").read().decode()


@pytest.mark.parametrize("real", [*REAL_MODELS.values(), OCR_DETECTOR], ids=lambda real: real.name)
def test_the_outputs_of_a_real_model_are_onnxruntimes(real, inproc, sandbox, samples, tmp_path):
    client = inproc.client()
    client.set_policy("m", {"checks": {"target": {"profile": "triton"}}})
    path = real.path()
    if real.name == "iris":
        path = local.edit(path, [{"op": "remove_zipmap"}], samples.folder / "plain.onnx").files[0]
    job = client.push("m", path, goldens=samples.npz(**real.feed()), publish="production")
    assert job.publication.state == "published", job.publication.reasons

    synced = client.sync("m", "production", tmp_path)
    config = (synced.path / "config.pbtxt").read_text()
    demanded = outputs_that_triton_demands(synced.path / f"{synced.version}/model.onnx")
    assert triton_ports(config, "output") == demanded

    forget_runtime_signatures(inproc.registry)
    SignatureRecorder(inproc.registry, sandbox).record_signatures()
    assert not client.sync("m", "production", tmp_path).changed


def test_a_worker_completes_earlier_versions_and_changes_nothing_else(inproc, sandbox, samples):
    for operator in ("Relu(x)", "Max(x, x, zero)"):
        text = VAGUE.replace("Relu(x)", operator)
        push(inproc, samples, parse(text, weights={"zero": np.zeros(1, np.float32)}))
    forget_runtime_signatures(inproc.registry)
    client = inproc.client()

    def everything():
        return client.models(), client.history("m"), client.jobs(), client.events()

    before = everything()
    inproc.registry.opened_at -= STARTUP_SECONDS
    assert triton_ports(bundled_config(inproc), "output") == {"y": [-1, -1]}  # no worker runs

    record_heartbeat(inproc.registry, "worker", WorkerRuntime(onnxruntime="1.0", providers=[]))
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(bundled_config, inproc)
        SignatureRecorder(inproc.registry, sandbox).record_signatures()
    for config in (waiting.result(), bundled_config(inproc, 1)):
        assert triton_ports(config, "output") == {"y": [-1, 3]}
    assert everything() == before


def test_an_earlier_version_that_does_not_load_holds_up_no_other(inproc, sandbox, samples, caplog):
    client = inproc.client()
    publish(client, "a", heavy(samples.folder), samples)
    client.set_policy("a", {"runtime": {"custom_op_libraries": ["absent.so"]}})
    push(inproc, samples, parse(VAGUE))
    forget_runtime_signatures(inproc.registry)
    SignatureRecorder(inproc.registry, sandbox).record_signatures()
    assert "a:1 did not load" in caplog.text
    assert triton_ports(bundled_config(inproc), "output") == {"y": [-1, 3]}


def test_a_scalar_input_has_one_dimension_and_no_reshape(inproc, samples):
    model = parse("(float[N,3] x, float gain) => (float[N,3] y) { y = Mul(x, gain) }")
    push(inproc, samples, model, {"x": FEED, "gain": np.array(2, np.float32)})
    config = bundled_config(inproc)
    assert triton_ports(config, "input") == {"x": [-1, 3], "gain": [1]}
    assert "reshape" not in config


@pytest.mark.parametrize(
    ("ir_version", "batch", "is_offered"), [(8, 0, True), (8, 4, False), (3, 0, False)]
)
def test_an_input_with_a_default_is_optional_where_triton_takes_that(
    inproc, samples, ir_version, batch, is_offered
):
    text = "(float[N,3] x, float[3] gain) => (float[N,3] y) { y = Mul(x, gain) }"
    model = parse(text, weights={"gain": np.ones(3, np.float32)})
    model.ir_version, model.opset_import[0].version = ir_version, 8
    push(inproc, samples, model)
    config = bundled_config(inproc, max_batch_size=batch)
    line = 'input { name: "gain" data_type: TYPE_FP32 dims: [3] optional: true }'
    assert (line in config, "gain" in config) == (is_offered, is_offered)


def test_a_dimension_of_0_that_only_onnxruntime_finds_is_refused(inproc, samples, tmp_path):
    text = "(float[N,3] x) => (float[N,K] y) { y = Slice(x, at, at, at) }"
    push(inproc, samples, parse(text, weights={"at": np.array([1])}))
    client = inproc.client()
    with pytest.raises(Problem, match=r"`y` is float32\[N, 0\]"):
        client.sync("m", "production", tmp_path)
    client.set_policy("m", {"checks": {"target": {"profile": "triton"}}})
    assert client.check("m", 1).verdict == "failed"


def test_a_worker_that_starts_completes_earlier_versions(inproc, samples):
    push(inproc, samples, parse(VAGUE))
    forget_runtime_signatures(inproc.registry)
    data_dir = inproc.registry.settings.data_dir
    with Process([ONNXGATE, "worker"], data_dir / "log", env=environment(data_dir=data_dir)) as it:
        it.until(lambda: inproc.client().published("m", 1).runtime_signature, "the signature")
    assert triton_ports(bundled_config(inproc), "output") == {"y": [-1, 3]}


@pytest.mark.parametrize(
    "body",
    [
        "mean = ReduceMean <axes = [0]> (x) y = Sub(x, mean)",
        "y = Concat <axis = 0> (x, x)",
    ],
    ids=["samples mix", "rows are not samples"],
)
def test_what_the_probes_show_not_to_batch_is_served_only_without_batching(
    inproc, samples, tmp_path, body
):
    model = parse(f"(float[N,3] x) => (float[K,M] y) {{ {body} }}")
    push(inproc, samples, model, rename={"y": "scores"})
    client = inproc.client()
    with pytest.raises(Problem, match=r"`(y|scores)`.*Use a batch size of 0"):
        client.sync("m", "production", tmp_path, max_batch_size=8)
    assert client.sync("m", "production", tmp_path).version == 2
