"""`explain` names the node at which a difference was planted, and not those after it."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnxgate.domain.errors import Invalid
from onnxgate_workers import local
from onnxgate_workers.engine.explanation import network
from tests.support.cases import parse
from tests.support.damage import explain_damage
from tests.support.models import run
from tests.support.real_models import REAL_MODELS

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 16)).astype(np.float32)
WEIGHTS = {f"w{n}": RANDOM.normal(size=(16, 16)).astype(np.float32) / 4 for n in range(4)}
LAYERS = """
    p0 = MatMul(x, w0)  h0 = Relu(p0)
    p1 = MatMul(h0, w1) h1 = Tanh(p1)  r = Add(h0, h1)
    p2 = MatMul(r, w2)  h2 = Relu(p2)
    y = MatMul(h2, w3)
"""


def model(body=LAYERS, signature="(float[N,16] x) => (float[N,16] y)", **scales):
    weights = {name: w * np.float32(scales.get(name, 1)) for name, w in WEIGHTS.items()}
    return parse(f"{signature} {{ {body} }}", weights=weights)


def renamed(proto):
    """Every value gets a name that says nothing of its old one. Returns old → new too."""
    graph, names = proto.graph, {}
    del graph.value_info[:]
    for node in reversed(graph.node):
        node.name = ""
        for side in (node.input, node.output):
            side[:] = [names.setdefault(name, f"t{len(names)}") for name in side]
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = names[value.name]
    return proto, names


@pytest.fixture
def explain(samples):
    def explain(candidate, control=None, **feed):
        paths = samples.save(candidate), samples.save(control or model())
        return local.explain(*paths, goldens=samples.npz(**feed or {"x": X}))

    return explain


def named(explanation):
    return [suspect.value for suspect in explanation.suspects]


def test_only_the_damaged_nodes_are_suspects_and_their_errors_are_measured(explain, samples):
    found = explain(model(w1=1.1, w2=1.5))
    assert named(found) == ["p2", "p1"]
    assert [suspect.error for suspect in found.suspects] == pytest.approx([0.5, 0.1], rel=1e-4)
    assert found.suspects[0].changes == ["MatMul `p2` has other values in its weight `w2`."]

    good, alone, both = (
        run(samples.save(model(**scales)), {"x": X})["y"]
        for scales in ({}, {"w1": 1.1}, {"w1": 1.1, "w2": 1.5})
    )
    errors = [np.linalg.norm(each - good) / np.linalg.norm(good) for each in (alone, both)]
    assert [found.suspects[1].output_error, found.outputs["y"]] == pytest.approx(errors, rel=1e-4)
    assert [each.value for each in found.values] == ["p0", "h0", "p1", "h1", "r", "p2", "h2", "y"]
    assert [each.error > 0 for each in found.values] == [False] * 2 + [True] * 6


def test_the_result_is_the_same_when_each_node_is_a_part_of_its_own(explain, monkeypatch):
    whole = explain(model(w1=1.1))
    monkeypatch.setattr(network, "PART_BYTES", 1)
    assert explain(model(w1=1.1)) == whole


@pytest.mark.parametrize("step", ["to_float16", "quantize_dynamic", "quantize_static"])
def test_values_are_paired_across_lower_precision_when_every_name_has_changed(
    explain, samples, step
):
    lowered = samples.folder / "lowered.onnx"
    local.edit(samples.save(model(w1=1.5)), [{"op": step}], lowered, goldens=samples.npz(x=X))
    candidate, names = renamed(onnx.load(lowered))
    found = explain(candidate)
    worst, *others = found.suspects
    assert (worst.value, worst.control_value, worst.control_op_type) == (
        names["p1"],
        "p1",
        "MatMul",
    )
    assert found.notes == [
        f"The names differ, so these were paired by position: `x` with `{names['x']}`, "
        f"`y` with `{names['y']}`."
    ]
    assert worst.error == pytest.approx(0.5, abs=0.02)
    assert others
    assert max(each.error for each in others) < 0.02


def test_goldens_may_use_the_names_of_the_candidate(explain):
    candidate, names = renamed(model(w2=2))
    signature = "(float[N,16] x, float[N,16] z) => (float[N,16] y)"
    assert named(explain(candidate, **{names["x"]: X})) == [names["p2"]]
    with pytest.raises(Invalid, match="the control has no input `z`"):
        explain(model(LAYERS.replace("Add(h0", "Add(z"), signature))


@pytest.mark.parametrize(
    ("old", "new", "suspect", "change"),
    [
        ("Tanh(p1)", "Sigmoid(p1)", "h1", "Sigmoid `h1` replaces Tanh `h1`."),
        ("h1 = Tanh(p1)", "n = Neg(p1) h1 = Tanh(n)", "n", "Neg `n` is new."),
        ("Add(h0, h1)", "Add(p0, h1)", "r", "Add `r` reads `p0`, not `h0`."),
        (
            "h1 = Tanh(p1)  r = Add(h0, h1)",
            "r = Add(h0, p1)",
            "r",
            "Add `r` reads `p1`, not the control's `h1`.",
        ),
    ],
)
def test_a_changed_graph_is_explained_where_it_changed(explain, old, new, suspect, change):
    found = explain(model(LAYERS.replace(old, new)))
    assert named(found) == [suspect]
    assert found.suspects[0].changes == [change]


def test_a_node_that_was_folded_into_its_neighbour_is_no_suspect(explain):
    doubled = LAYERS.replace("h0 = Relu(p0)", "d = Add(p0, p0) h0 = Relu(d)")
    assert named(explain(model(w0=2, w2=1.1), model(doubled))) == ["p2"]


def test_values_that_cannot_be_paired_are_named(explain):
    found = explain(model(LAYERS.replace("h1 = Tanh(p1)", "a = Neg(p1) b = Exp(a) h1 = Sin(b)")))
    assert (named(found), found.suspects[0].unpaired) == (["h1"], ["b", "a"])
    assert "2 of 10 values cannot be paired" in " ".join(found.notes)


BRANCHES = """
    p0 = MatMul(x, w0)
    total = ReduceSum<keepdims=0>(x)  limit = Constant<value_float=1000.0>()
    small = Less(total, limit)
    r = If(small) <then_branch = a () => (float[N,16] t) { t = MatMul(p0, w1) },
                   else_branch = b () => (float[N,16] e) { e = MatMul(p0, w2) }>
    y = MatMul(r, w3)
"""


def test_a_cause_inside_a_subgraph_is_said_to_be_there(explain):
    found = explain(model(BRANCHES, w1=2), model(BRANCHES))
    [suspect] = found.suspects
    assert (suspect.value, suspect.op_type, suspect.in_subgraph) == ("r", "If", True)
    assert suspect.changes == ["MatMul `t` in `r/then_branch` has other values in its weight `w1`."]
    assert "inside that node's subgraph" in found.summary


def test_a_change_that_the_cases_do_not_reach_is_named_with_what_to_do(explain):
    found = explain(model(BRANCHES, w2=2), model(BRANCHES))
    assert (found.summary, found.suspects) == ("The outputs are equal in 1 golden case.", [])
    assert "MatMul `e` in `r/else_branch` has other values in its weight `w2`." in found.notes[0]
    assert "add it to the goldens" in found.notes[1]


def test_a_wrong_shape_is_named_before_the_crash_that_follows(explain):
    body = "t = Transpose<perm=[%s]>(x) n = Neg(t) y = MatMul(n, w0)"
    signature = "(float[N,M] x) => (float[N,16] y)"
    found = explain(model(body % "1,0", signature), model(body % "0,1", signature))
    assert [(s.value, s.kind) for s in found.suspects] == [("t", "shape"), ("y", "crash")]
    assert found.suspects[0].changes == ["Transpose `t` has another `perm`."]


def test_shapes_that_depend_on_damaged_values_are_no_suspects(explain):
    body = "p = MatMul(x, w0) h = Relu(p) i = NonZero(h) y = Cast<to=1>(i)"
    signature = "(float[N,16] x) => (float[2,K] y)"
    assert named(explain(model(body, signature, w0=-1), model(body, signature))) == ["p"]


def test_nan_is_traced_to_its_first_value(explain):
    candidate = model()
    weight = WEIGHTS["w1"].copy()
    weight[3, 3] = np.nan
    candidate.graph.initializer[1].CopyFrom(numpy_helper.from_array(weight, "w1"))
    [suspect] = explain(candidate).suspects
    assert (suspect.value, suspect.kind, suspect.error) == ("p1", "non_finite", None)


def test_random_numbers_and_sequences_add_no_suspects(explain):
    body = """
        p0 = MatMul(x, w0) noise = RandomNormalLike(p0) s = SequenceConstruct(p0, noise)
        c = ConcatFromSequence<axis=0>(s) y = MatMul(c, w1)
    """
    signature = "(float[N,16] x) => (float[M,16] y)"
    shifted = body.replace("p0 = MatMul(x,", "i = Identity(x) p0 = MatMul(i,")
    assert named(explain(model(shifted, signature, w1=2), model(body, signature))) == ["y"]


@pytest.mark.slow
@pytest.mark.parametrize("real", ["ocr_classifier", "minilm"])
def test_two_damaged_weights_of_a_real_model_are_the_only_suspects(real, tmp_path):
    damaged, suspects = explain_damage(REAL_MODELS[real], tmp_path, count=2, seed=0)
    assert sorted(suspects) == sorted(damaged)
