"""A library's error never stands alone: the refusal names the place, and says what to try."""

import onnx
import pytest
from onnxruntime import quantization

from tests.support.cases import X_TO_Y, W, X, parse

CHAIN = X_TO_Y + "{ a = Relu(x) b = MatMul(a, w) [odd] c = Erf(b) d = Neg(c) y = Abs(d) }"


def fail_on(op_type, error):
    def quantize(source, target, **_):
        if any(node.op_type == op_type for node in onnx.load(source).graph.node):
            raise error
        onnx.save(onnx.load(source), target)

    return quantize


@pytest.mark.parametrize("error", [AssertionError(), IndexError("list index out of range")])
def test_the_node_is_found_that_a_library_does_not_name(upload, monkeypatch, error):
    monkeypatch.setattr(quantization, "quantize_dynamic", fail_on("Erf", error))
    refusal = upload(CHAIN, weights={"w": W}).refusal({"op": "quantize_dynamic"})
    assert (str(error) or "AssertionError") in refusal
    assert "The cause is at the Erf node `odd`. Try listing it in `keep_nodes`" in refusal


def test_a_lack_of_memory_is_not_blamed_on_a_node(upload, monkeypatch):
    monkeypatch.setattr(quantization, "quantize_dynamic", fail_on("Erf", MemoryError()))
    with pytest.raises(MemoryError):
        upload(CHAIN, weights={"w": W}).edit({"op": "quantize_dynamic"})


@pytest.mark.parametrize(
    ("body", "step", "place"),
    [
        ("y = MatMul(x, x)", {"op": "infer_shapes"}, "MatMul node that produces `y`"),
        ("[own] y = custom.Op(x)", {"op": "dynamic_batch"}, "Op node `own`"),
        ("y = MatMul(x, w)", {"op": "set_shapes", "shapes": {"x": [2, 4]}}, "MatMul node"),
    ],
)
def test_any_step_names_the_node_behind_an_error(upload, body, step, place):
    model = parse(f"{X_TO_Y} {{ {body} }}", weights={"w": W}, domain="custom")
    refusal = upload(model).refusal(step)
    assert f"The cause is at the {place}" in refusal
    assert ". Try " in refusal


def test_a_weight_with_too_few_values_is_named(upload):
    model = parse(CHAIN, weights={"w": W})
    model.graph.initializer[0].raw_data = X.tobytes()
    assert "MatMul node that produces `b`" in upload(model).refusal({"op": "to_float16"})
