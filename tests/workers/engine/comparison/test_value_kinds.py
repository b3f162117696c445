"""Sequences, maps, optionals and rare dtypes, from a JSON golden through onnxruntime."""

import pytest
from onnx import TensorProto, helper, numpy_helper

from onnxgate.domain.errors import Problem
from tests.support.cases import floats, parse
from tests.support.engine import EngineDriver

NAN = float("nan")
#: A graph, its inputs, its output `y`, and a wrong `y`.
KINDS = {
    "scalar": ("(float x) => (float y) { y = Neg(x) }", {"x": 2}, -2, 2),
    "text scalar": ("(string x) => (string y) { y = Identity(x) }", {"x": "é"}, "é", "e"),
    "empty": ("(int64[N] x) => (int64[N] y) { y = Neg(x) }", {"x": []}, [], [0]),
    "sequence": (
        "(seq(float[N]) x) => (seq(float[N]) y) { y = SequenceErase(x) }",
        {"x": [[1], [2, 3], [4]]},
        [[1], [2, 3]],
        [[1], [2, 4]],
    ),
    "empty sequence": ("() => (seq(float[N]) y) { y = SequenceEmpty() }", {}, [], [[]]),
    "optional left out": (
        "(optional(float[1]) x) => (bool y) { y = OptionalHasElement(x) }",
        {},
        False,
        True,
    ),
    "optional given": (
        "(optional(float[1]) x) => (optional(float[1]) y) { y = Identity(x) }",
        {"x": [3]},
        [3],
        None,
    ),
    "map in": (
        "(map(string, float) x) => (float[1,2] y) "
        '{ y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(x) }',
        {"x": {"b": 2}},
        [[0, 2]],
        [[2, 0]],
    ),
    "maps out": (
        "(float[1,2] x) => (seq(map(int64, float)) y) "
        "{ y = ai.onnx.ml.ZipMap<classlabels_int64s=[7, 9]>(x) }",
        {"x": [[0.1, 0.9]]},
        [{"9": 0.9, "7": 0.1}],
        [{"9": 0.1, "7": 0.9}],
    ),
    "bfloat16 beside a sequence": (
        "(float[1] x) => (bfloat16[1] y, seq(float[1]) z) "
        "{ y = Cast<to=16>(x) z = SequenceConstruct(x) }",
        {"x": [1.5]},
        [1.5],
        [1.5078125],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_right_value_passes_and_a_wrong_one_fails(tmp_path, kind):
    graph, inputs, right, wrong = KINDS[kind]
    driver = EngineDriver(tmp_path, parse(graph, opset=18, domain="ai.onnx.ml"))
    for expected, outcome in ((right, "pass"), (wrong, "fail")):
        driver.send([{"inputs": inputs, "outputs": {"y": expected}}], "replace")
        checks = driver.gate()
        assert checks["regression"].outcome == outcome
        assert "error" not in [check.outcome for check in checks.values()]


def test_what_onnxruntime_cannot_carry_is_refused_with_the_fix(tmp_path):
    model = parse("(string[1] x) => (bfloat16[1] y) { f = Cast<to=1>(x) y = Cast<to=16>(f) }")
    with pytest.raises(Problem, match="Cast those outputs to float32"):
        EngineDriver(tmp_path, model).send([{"inputs": {"x": ["1"]}}])


@pytest.mark.parametrize(("leaves", "outcome"), [([1, 2], "pass"), ([1, NAN], "fail")])
def test_nan_in_a_tree_is_a_marker_among_its_splits_and_a_fault_among_its_leaves(
    tmp_path, leaves, outcome
):
    model = parse("(float[N,1] x) => (float[N,1] y) { y = Identity(x) }")
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 5))
    tree = helper.make_node(
        "TreeEnsemble",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        tree_roots=[0],
        nodes_modes=helper.make_tensor("modes", TensorProto.UINT8, [1], [6]),
        nodes_featureids=[0],
        nodes_splits=numpy_helper.from_array(floats([NAN])),
        membership_values=numpy_helper.from_array(floats([1.5, NAN])),
        nodes_truenodeids=[0],
        nodes_falsenodeids=[1],
        nodes_trueleafs=[1],
        nodes_falseleafs=[1],
        leaf_targetids=[0, 0],
        leaf_weights=numpy_helper.from_array(floats(leaves)),
    )
    model.graph.node[0].CopyFrom(tree)
    finite = EngineDriver(tmp_path, model).gate()["finite"]
    assert finite.outcome == outcome
    assert ("`leaf_weights`" in finite.message) == (outcome == "fail")
