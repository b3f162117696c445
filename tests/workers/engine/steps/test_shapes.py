import numpy as np
import pytest

from tests.support.cases import X_TO_Y, W, X, parse


@pytest.fixture
def flexible(upload):
    text = "(float[rows,3] x) => (float[rows,width] y) { h = MatMul(x, w) y = Relu(h) }"
    return upload(text, {"x": X}, weights={"w": W})


@pytest.mark.parametrize("change", [{"dimensions": {"rows": 2}}, {"shapes": {"x": [2, 3]}}])
def test_a_fixed_dimension_reaches_the_outputs(flexible, change):
    child = flexible.edit({"op": "set_shapes", **change})
    assert child.interface == {"x": "float32[2, 3]", "y": "float32[2, 3]"}
    assert child.verdict == "passed"


def test_goldens_that_no_longer_fit_keep_the_version_from_passing(flexible):
    child = flexible.edit({"op": "set_shapes", "dimensions": {"rows": 7}})
    assert child.is_proven
    assert child.checks["regression"].outcome == "fail"


def test_a_freed_dimension_is_freed_throughout(upload):
    parent = upload(X_TO_Y + "{ h = Relu(x) y = Neg(h) }", {"x": X})
    child = parent.edit({"op": "infer_shapes"}, {"op": "set_shapes", "shapes": {"x": [2, "width"]}})
    assert child.interface["y"] == "float32[2, width]"
    assert child.run(x=np.ones((2, 9), np.float32))[0].shape == (2, 9)
    assert child.verdict == "passed"


def test_a_new_fixed_size_makes_a_version_though_no_input_fits_both(upload):
    parent = upload(X_TO_Y + "{ y = Relu(x) }", {"x": X})
    child = parent.edit({"op": "set_shapes", "shapes": {"x": [2, 5]}})
    assert child.checks["equivalence"].outcome == "skip"
    assert child.verdict == "failed"


def test_a_literal_minus_one_can_be_named(upload):
    model = parse(X_TO_Y + "{ y = Relu(x) }")
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = -1
    child = upload(model, {"x": X}).edit({"op": "set_shapes", "shapes": {"x": ["n", 3]}})
    assert child.proto.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "n"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dimensions": {"row": 2}}, "Did you mean `rows`?"),
        ({"shapes": {"h": [2, 3]}}, "no input or output `h`"),
        ({"shapes": {"x": [2, 3, 1]}}, "another rank"),
        ({"shapes": {"x": [2, 4]}}, "does not run with the new shape of `x`"),
        ({"shapes": {"x": ["rows", "any"]}}, "does not run with the new shape of `x`"),
        ({"shapes": {"y": ["rows", 4]}}, "a run gave [2, 3]"),
    ],
)
def test_a_shape_that_cannot_be_true_is_refused(flexible, change, cause):
    assert cause in flexible.refusal({"op": "set_shapes", **change})


def test_relabelling_a_batch_is_left_to_the_step_that_proves_it(upload):
    parent = upload(X_TO_Y + "{ y = Relu(x) }")
    assert "dynamic_batch" in parent.refusal({"op": "set_shapes", "shapes": {"x": ["n", 3]}})


def test_inference_records_internal_shapes_and_corrects_wrong_ones(upload):
    parent = upload(X_TO_Y + "<float[9,9] t> { t = Transpose(x) u = Relu(t) y = Transpose(u) }")
    child = parent.edit({"op": "infer_shapes"})
    recorded = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in child.proto.graph.value_info
    }
    assert recorded == {"t": [3, 2], "u": [3, 2]}


def test_inference_names_a_node_whose_operands_do_not_fit(upload):
    parent = upload(X_TO_Y + "{ [square] y = MatMul(x, x) }")
    assert "square" in parent.refusal({"op": "infer_shapes"})
