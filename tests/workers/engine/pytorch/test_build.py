"""Order, scopes, functions and refusals."""

import numpy as np
import onnx

from tests.workers.engine.pytorch.models import (
    assert_matches_onnxruntime,
    loaded,
    one_node,
    parse,
    refusal,
    runner,
    torch,
)

X = np.float32([1, -2])


def test_an_unsorted_graph_is_sorted_with_what_its_subgraphs_read(tmp_path):
    model = parse("""g (float[2] x, bool c) => (float[2] y) {
        y = If (c) <
            then_branch = t () => (float[2] a) { a = Neg (b)  b = Add (doubled, x) },
            else_branch = e () => (float[2] d) { d = Identity (x) }>
        doubled = Add (x, x)
    }""")
    run = runner(model, tmp_path)
    np.testing.assert_array_equal(run([X, np.array(True)]), [[-3, 6]])
    np.testing.assert_array_equal(run([X, np.array(False)]), [X])


def test_nested_subgraphs_share_an_outer_weight(tmp_path):
    model = parse("""g (float[2] x, int64 n) => (float[2] y, float[?, 2] steps)
        <float[2] w = {2, 3}, bool yes = {1}, int64 one = {1}> {
        start = Mul (x, w)
        y, steps = Loop (n, yes, start) <
            body = b (int64 i, bool go, float[2] v) => (bool on, float[2] next, float[2] seen) {
                on = Identity (go)
                seen = Identity (v)
                early = Less (i, one)
                next = If (early) <
                    then_branch = t () => (float[2] p) { p = Mul (v, w) },
                    else_branch = e () => (float[2] q) { q = Sub (v, x) }>
            }>
    }""")
    assert_matches_onnxruntime(model, tmp_path, *({"x": X, "n": np.array(n)} for n in (3, 1, 0)))

    module = loaded(model, tmp_path)
    (weight,) = module.parameters()
    module(torch.from_numpy(X), torch.tensor(3))[0].sum().backward()
    assert weight.grad.tolist() == [4, -12]  # y = x * w * w - 2 * x


def test_local_functions_are_inlined_with_defaults_and_left_out_inputs(tmp_path):
    functions = """
        <domain: "local", opset_import: ["": 18]>
        Leak <slope: float = 0.5> (x, top) => (y) {
            leaked = LeakyRelu <alpha: float = @slope> (x)
            y = Clip (leaked, , top)
        }
        <domain: "local", opset_import: ["local": 1]>
        Twice <by> (x) => (y) {
            leaked = local.Leak <slope: float = @by> (x)
            y = local.Leak (leaked)
        }"""
    model = parse(
        """g (float[2] x) => (float[2] y, float[2] z) <float top = {0.25}> {
            y = local.Twice <by = 0.25> (x)
            z = local.Leak (x, top)
        }""",
        '"": 18, "local": 1',
        functions,
    )
    np.testing.assert_array_equal(runner(model, tmp_path)([X]), [[1, -0.25], [0.25, -1]])


def test_initializers_listed_as_inputs_are_not_arguments(tmp_path):
    model = parse(
        "g (float[2] w, float[2] x) => (float[2] y) <float[2] w = {5, 7}> { y = Sub (w, x) }"
    )
    np.testing.assert_array_equal(runner(model, tmp_path)([X]), [[4, 9]])


def test_weights_learn_while_statistics_masks_and_single_numbers_do_not(tmp_path):
    model = parse("""g (float[1, 2] x) => (float[1, 1] y)
        <float[2] gain = {1, 2}, float[2] shift = {0, 1}, float[2] mean = {0, 1},
         float[2] variance = {1, 2}, float[2] mask = {0, -inf}, float[1] epsilon = {0.001},
         float[1] offset = {3}> {
        weight = Constant <value = float[2, 1] {1, 2}> ()
        same = CastLike (x, weight)
        normal = BatchNormalization (same, gain, shift, mean, variance)
        masked = Max (normal, mask)
        safe = Add (masked, epsilon)
        product = MatMul (safe, weight)
        y = Add (product, offset)
    }""")
    module = loaded(model, tmp_path)
    assert set(dict(module.named_parameters())) == {"gain", "shift", "weight", "offset"}
    assert set(dict(module.named_buffers())) == {"mean", "variance", "mask", "epsilon"}


def test_a_refusal_lists_every_operator_and_attribute_at_once(tmp_path):
    model = parse(
        """g (float[1, 1, 2] x, bool c, float[1, 1, 1] w) => (float[?] y) {
            a = acme.Mystery (x)
            b = LSTM <hidden_size = 1, clip = 3.0, input_forget = 1> (a, w, w)
            unused = acme.Unused (x)
            y = If (c) <
                then_branch = t () => (float[?] p) { p = RandomNormalLike (b) },
                else_branch = e () => (float[?] q) {
                    text = Cast <to = 8> (x)
                    q = acme.Mystery (text)
                }>
        }""",
        '"": 18, "acme": 2',
    )
    detail = refusal(model, tmp_path)
    for reason in (
        "acme.Mystery at opset 2 (`a`, `q`)",
        "LSTM with attribute `clip` (`b`)",
        "LSTM with attribute `input_forget` = 1 (`b`)",
        "RandomNormalLike at opset 18 (`p`)",
        "Cast with type string (`text`)",
    ):
        assert reason in detail
    assert "Unused" not in detail


def test_an_opset_older_than_the_converter_is_refused(tmp_path):
    model = one_node("Add", {"a": X, "b": X}, opset=6, broadcast=1)
    assert "Add at opset 6" in refusal(model, tmp_path)


def test_a_type_that_torch_cannot_compute_with_is_refused(tmp_path):
    model = one_node("Add", {"a": np.uint32([1]), "b": np.uint32([2])})
    assert "Add with type uint32" in refusal(model, tmp_path)


def test_a_standard_body_that_needs_unknown_types_is_refused(tmp_path):
    model = parse(
        "g (float[2] x) => (float[2] y) { a = acme.Mystery (x)  y = RMSNormalization (a, x) }",
        '"": 23, "acme": 1',
    )
    assert "acme.Mystery" in refusal(model, tmp_path)


def test_a_cycle_is_refused(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { a = Add (x, y)  y = Neg (a) }")
    assert "cycle that feeds `a`, `y`" in refusal(model, tmp_path)


def test_a_function_that_calls_itself_is_refused(tmp_path):
    model = parse(
        "g (float[2] x) => (float[2] y) { y = local.Again (x) }",
        '"": 18, "local": 1',
        '<domain: "local", opset_import: ["local": 1]> Again (x) => (y) { y = local.Again (x) }',
    )
    assert "Again" in refusal(model, tmp_path)


def test_a_value_that_nothing_produces_is_refused(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = Add (x, ghost) }")
    assert "Nothing in the graph produces `ghost`" in refusal(model, tmp_path)


def test_external_data_outside_the_models_folder_is_not_read(tmp_path):
    (tmp_path / "elsewhere").write_bytes(X.tobytes())
    folder = tmp_path / "model"
    folder.mkdir()
    model = one_node("Add", {"x": X}, {"w": X})
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "../elsewhere")
    model.graph.initializer[0].ClearField("raw_data")
    assert "The tensor `w` cannot be read" in refusal(model, folder)
