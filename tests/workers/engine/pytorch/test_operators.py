"""Seeded mixes of attributes that onnx's own cases leave out, judged by onnxruntime."""

import numpy as np
import pytest

from tests.workers.engine.pytorch.models import assert_matches_onnxruntime, one_node

REPEATS = 40


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def check(tmp_path):
    def check(operator, x, constants=None, **options):
        model = one_node(operator, {"x": x}, constants, **options)
        try:
            assert_matches_onnxruntime(model, tmp_path, {"x": x})
        except Exception as error:
            error.add_note(f"{operator} of {x.shape} with {options} and {constants}")
            raise

    return check


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def window(random):
    """An input, and the attributes of a window that slides over it."""
    rank = random.integers(1, 4)
    kernel = random.integers(2, 4, rank)
    options = {"kernel_shape": kernel.tolist(), "strides": random.integers(1, 3, rank).tolist()}
    if auto_pad := pick(random, None, None, None, "SAME_UPPER", "SAME_LOWER", "VALID"):
        options["auto_pad"] = auto_pad
    else:
        options["pads"] = random.integers(0, [*kernel, *kernel]).tolist()
        options["dilations"] = random.integers(1, 3, rank).tolist()
    return normal(random, 2, 4, *random.integers(6, 10, rank)), options


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_convolutions_match(operator, random, check):
    for _ in range(REPEATS):
        x, options = window(random)
        group = pick(random, 1, 2)
        channels = (6, 4 // group) if operator == "Conv" else (4, 6 // group)
        if operator == "ConvTranspose":
            options["output_padding"] = random.integers(0, options["strides"]).tolist()
        weights = {"w": normal(random, *channels, *options["kernel_shape"]), "b": normal(random, 6)}
        check(operator, x, weights, group=group, **options)


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool", "LpPool"])
def test_pools_match(operator, random, check):
    for _ in range(REPEATS):
        x, options = window(random)
        if "pads" in options:
            options["ceil_mode"] = pick(random, 0, 1)
        if operator == "AveragePool" and pick(random, False, True):
            options |= {"count_include_pad": 1, "dilations": None}
        outputs = pick(random, 1, 2) if operator == "MaxPool" else 1
        check(operator, x, outputs=outputs, opset=22, **options)


def test_slices_match_in_both_directions_and_out_of_range(random, check):
    bounds = [*range(-7, 8), -(2**63), 2**62]
    for _ in range(3 * REPEATS):
        start, end, step = pick(random, *bounds), pick(random, *bounds), pick(random, -3, -1, 1, 2)
        constants = {"starts": [start], "ends": [end], "axes": [-1], "steps": [step]}
        check("Slice", normal(random, 2, 5), constants)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pads_match(mode, random, check):
    for _ in range(REPEATS // 4):
        check("Pad", normal(random, 6, 7), {"pads": random.integers(-1, 4, 4)}, mode=mode)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resizes_match(mode, random, check):
    for _ in range(REPEATS):
        if pick(random, False, True):
            target = np.float32([1, 1, *random.choice([0.5, 0.7, 1.5, 2, 3], 2)])
            inputs = ["x", "", "target"]
        else:
            target, inputs = [1, 2, *random.integers(1, 14, 2)], ["x", "", "", "target"]
        coordinates = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
        check(
            "Resize",
            normal(random, 1, 2, *random.integers(4, 11, 2)),
            {"target": target},
            inputs=inputs,
            mode=mode,
            coordinate_transformation_mode=pick(random, *coordinates),
            nearest_mode=pick(random, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        )


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("operator", "gates", "options"),
    [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})],
)
def test_recurrent_layers_match_on_ragged_batches(
    operator, gates, options, direction, random, check
):
    sides, hidden = 1 + (direction == "bidirectional"), 5
    constants = {
        "w": normal(random, sides, gates * hidden, 2),
        "r": normal(random, sides, gates * hidden, hidden),
        "b": normal(random, sides, 2 * gates * hidden),
        "lengths": np.int32([4, 1, 3]),
        "h": normal(random, sides, 3, hidden),
    }
    if operator == "LSTM":
        constants |= {"c": normal(random, sides, 3, hidden), "p": normal(random, sides, 3 * hidden)}
    options = options | {"outputs": 2 + (operator == "LSTM"), "direction": direction}
    check(operator, normal(random, 4, 3, 2), constants, hidden_size=hidden, **options)


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax", "Hardmax"])
def test_the_softmax_family_follows_the_models_opset(operator, opset, random, check):
    check(operator, normal(random, 2, 3, 4), opset=opset, axis=1)
    check(operator, normal(random, 2, 3, 4), opset=opset)


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("Clip", {"min": -0.5, "max": 0.25}),
        ("Pad", {"pads": [0, 1, 0, 2, 0, 1], "value": 1.5}),
        ("Slice", {"starts": [1], "ends": [-1], "axes": [2]}),
        ("Split", {"split": [1, 3], "axis": 2, "outputs": 2}),
        ("Squeeze", {"axes": [1]}),
        ("TopK", {"k": 2, "outputs": 2}),
        ("ReduceSum", {"axes": [0, 2], "keepdims": 0}),
        ("Upsample", {"scales": [1.0, 2.0, 2.0], "opset": 7}),
    ],
)
def test_attributes_that_later_became_inputs_still_work(operator, options, random, check):
    check(operator, normal(random, 2, 1, 4), **{"opset": 9, **options})
