"""`quantize_static` takes its scales from the goldens, and keeps a classifier's answers."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import numpy_helper

from onnxgate_workers import local
from tests.support.models import run
from tests.support.real_inputs import as_goldens, sentences, text_line_feeds
from tests.support.real_models import REAL_MODELS

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.uniform(-1, 3, (4, 3, 8, 8)).astype(np.float32)
SIZES = {"kernel": (8, 3, 3, 3), "bias": (8,), "head": (288, 5)}
WEIGHTS = {name: RANDOM.standard_normal(size, np.float32) / 9 for name, size in SIZES.items()}
CLASSIFIER = """(float[N,3,8,8] x) => (float[N,5] y) {
    c = Conv(x, kernel, bias)  r = Relu(c)  f = Flatten(r)  y = MatMul(f, head)
}"""
STEP = {"op": "quantize_static"}
POLICY = {"tolerances": {"y": {"min_cosine": 0.999}}}


def stored(version):
    return {t.name: numpy_helper.to_array(t) for t in version.proto.graph.initializer}


def quantized_shapes(version):
    return sorted(a.shape for a in stored(version).values() if a.dtype == np.int8 and a.ndim > 1)


@pytest.mark.parametrize("opset", [11, 17])
def test_an_activations_scale_is_its_range_in_the_goldens(upload, opset):
    parent = upload(CLASSIFIER, {"x": IMAGES}, POLICY, weights=WEIGHTS, opset=opset)
    child = parent.edit(STEP)

    [entry] = [node for node in child.proto.graph.node if node.input[0] == "x"]
    assert entry.op_type == "QuantizeLinear"
    assert stored(child)[entry.input[1]] == pytest.approx(np.ptp(IMAGES) / 255)
    assert quantized_shapes(child) == [SIZES["kernel"], SIZES["head"]]
    assert stored(child)["kernel_scale"].size == (8 if opset >= 13 else 1)
    assert_allclose(child.run(x=IMAGES), parent.run(x=IMAGES), atol=0.06)
    assert (child.verdict, child.notes) == ("passed", "Calibrated on 1 golden case.")


def test_a_kept_node_needs_no_name_and_keeps_its_weight(upload):
    parent = upload(CLASSIFIER, {"x": IMAGES}, weights=WEIGHTS)
    assert quantized_shapes(parent.edit(STEP | {"keep_nodes": ["y"]})) == [SIZES["kernel"]]


def test_a_value_that_is_infinite_stays_float32(upload):
    text = CLASSIFIER.replace("r = Relu(c)", "z = Relu(c) l = Log(z) m = Relu(l) r = Abs(m)")
    parent = upload(text, {"x": IMAGES}, weights=WEIGHTS)
    child = parent.edit(STEP)
    assert "Left the nodes around `l` in float32" in child.notes
    assert np.isfinite(child.run(x=IMAGES)).all()


def test_a_subgraph_keeps_its_nodes_and_the_values_that_it_reads(upload):
    text = """(float[N,3,8,8] x, bool flag) => (float[N,288] f, float[N,5] y) {
        c = Conv(x, kernel, bias)  r = Relu(c)  f = Flatten(r)
        y = If(flag) <then_branch = a () => (float[N,5] t) { g = Flatten(c) t = MatMul(g, head) },
                      else_branch = b () => (float[N,5] e) { e = MatMul(f, head) }>
    }"""
    feed = {"x": IMAGES, "flag": np.array(True)}
    parent = upload(text, feed, weights=WEIGHTS)
    child = parent.edit(STEP)
    assert "Left 2 layers inside subgraphs in float32." in child.notes
    assert_allclose(child.run(**feed)[1], parent.run(**feed)[1], atol=0.06)


def test_a_refusal_says_what_is_missing(upload, monkeypatch):
    assert "Give goldens with real inputs" in upload(CLASSIFIER, weights=WEIGHTS).refusal(STEP)
    old = upload(CLASSIFIER, {"x": IMAGES}, weights=WEIGHTS, opset=11)
    assert "per channel needs opset 13" in old.refusal(STEP | {"per_channel": True})
    monkeypatch.delattr("onnxruntime.quantization.calibrate.save_tensors_data")
    assert "needs onnxruntime 1.27" in old.refusal(STEP)


@pytest.mark.slow
def test_a_real_image_classifier_keeps_its_answers_also_on_unseen_images(
    tmp_path,
):
    path, feeds = REAL_MODELS["ocr_classifier"].path(), list(text_line_feeds(sentences(96)))
    result = local.edit(
        path,
        [{"op": "simplify"}, {"op": "convert_opset", "version": 13}, STEP],
        tmp_path / "int8.onnx",
        goldens=as_goldens(feeds[:48], tmp_path / "goldens"),
        policy={"tolerances": {"*": {"min_top1_agreement": 0.95}}},
    )
    assert result.verdict == "passed"
    assert sum(n.op_type == "QuantizeLinear" for n in onnx.load(result.files[0]).graph.node) > 50
    unseen = {"x": np.concatenate([feed["x"] for feed in feeds[48:]])}
    [before], [after] = (run(each, unseen).values() for each in (path, result.files[0]))
    assert np.mean(before.argmax(1) == after.argmax(1)) >= 0.95
