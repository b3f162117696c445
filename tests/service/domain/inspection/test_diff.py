import random
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnxgate_workers import local
from tests.support.cases import parse
from tests.support.real_models import REAL_MODELS

XY = "(float[2] x) => (float[2] y) "
ABY = "(float[2] a, float[2] b) => (float[2] y) "
ONES = np.ones(2, np.float32)


@pytest.fixture
def diff_lines(saved):
    """The changes between two models as lines of text."""

    def lines(first, second):
        diff = local.diff(saved(first), saved(second))
        return [f"{part}: {change}" for part, changes in diff.parts() for change in changes]

    return lines


def graphs_of(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def shuffle_names(model, rng):
    """Shuffle the names of values, and of nodes. Return the values' old → new."""
    graphs = list(graphs_of(model.graph))
    nodes = [node for graph in graphs for node in graph.node]
    holders = [x for g in graphs for x in (*g.input, *g.output, *g.initializer, *g.value_info)]
    old = sorted({x.name for x in holders} | {name for n in nodes for name in n.output} - {""})
    names = dict(zip(old, rng.sample(old, len(old)), strict=True))
    for holder in holders:
        holder.name = names[holder.name]
    for node, name in zip(nodes, rng.sample([n.name for n in nodes], len(nodes)), strict=True):
        node.name = name
        node.input[:] = [names.get(value, "") for value in node.input]
        node.output[:] = [names.get(value, "") for value in node.output]
    return names


def random_model(rng):
    """Few kinds of nodes and equal weights, so that much of it looks alike."""
    model = parse(ABY + "{ }", weights={f"w{i}": ONES * (i % 2) for i in range(4)})
    values = ["a", "b", "w0", "w1", "w2", "w3"]
    for index in range(rng.randint(3, 25)):
        op_type, arity = rng.choice([("Sub", 2), ("Sub", 2), ("Elu", 1), ("Neg", 1)])
        inputs = [rng.choice(values[-6:]) for _ in range(arity)]
        name = rng.choice(["", f"n{index}"])
        model.graph.node.append(helper.make_node(op_type, inputs, [f"v{index}"], name))
        values.append(f"v{index}")
    model.graph.node.append(helper.make_node("Sum", values, ["y"]))
    return model


def kinds(diff):
    return {change.kind for _, changes in diff.parts() for change in changes}


def test_a_renamed_interface_shows_as_renames_that_break_callers(saved):
    first = saved(XY + "{ y = Relu(x) }")
    diff = local.diff(first, saved("(float[2] image) => (float[2] p) { p = Relu(image) }"))
    assert diff.summary == "1 input renamed, 1 output renamed."
    assert (diff.inputs[0].before, diff.inputs[0].after) == ("x", "image")
    assert (diff.nodes, diff.values, diff.unchanged_nodes) == ([], [], 1)
    assert "input `x` is removed or renamed" in diff.breaking_changes


def test_swapped_names_swapped_places_and_swapped_operands_are_distinguished(diff_lines):
    first, bay = ABY + "{ y = Sub(a, b) }", "(float[2] b, float[2] a) => (float[2] y) "
    assert diff_lines(first, bay + "{ y = Sub(b, a) }") == [
        "inputs: renamed `a` to `b`",
        "inputs: renamed `b` to `a`",
    ]
    assert diff_lines(first, bay + "{ y = Sub(a, b) }") == [
        "inputs: changed `b` (position): 1 → 0",
        "inputs: changed `a` (position): 0 → 1",
    ]
    assert diff_lines(first, ABY + "{ y = Sub(b, a) }") == [
        "nodes: changed `y` (input 0): a → b",
        "nodes: changed `y` (input 1): b → a",
    ]


@pytest.mark.parametrize("seed", range(40))
def test_any_shuffle_of_names_shows_as_exactly_those_renames(saved, seed):
    rng = random.Random(seed)
    model = random_model(rng)
    first = saved(model)
    names = shuffle_names(model, rng)
    diff = local.diff(first, saved(model))
    assert kinds(diff) == {"renamed"}
    found = diff.inputs + diff.outputs + diff.values + diff.weights
    assert {c.before: c.after for c in found} == {a: b for a, b in names.items() if a != b}


@pytest.mark.parametrize("seed", range(40))
def test_one_edit_among_shuffled_names_is_found_and_stays_local(saved, seed):
    rng = random.Random(seed)
    model = random_model(rng)
    first = saved(model)
    node = rng.choice(model.graph.node[:-1])
    match seed % 3:
        case 0:
            node.op_type, expected = "Mean", [("removed", ""), ("added", "")]
        case 1:
            node.attribute.append(helper.make_attribute("alpha", 2.0))
            expected = [("changed", "attribute alpha")]
        case _:
            node.input[0] = "b" if node.input[0] == "a" else "a"
            expected = [("changed", "input")]
    shuffle_names(model, rng)
    diff = local.diff(first, saved(model))
    changes = [c for _, found in diff.parts() for c in found if c.kind != "renamed"]
    assert [(c.kind, (c.aspect or "").rstrip(" 01")) for c in changes] == expected


@pytest.mark.parametrize("name", ["silero", "ocr_classifier", "magika"])
@pytest.mark.slow
def test_a_real_model_with_every_name_shuffled_differs_only_by_renames(saved, name):
    path = REAL_MODELS[name].path()
    model = onnx.load(path)
    shuffle_names(model, random.Random(0))
    assert kinds(local.diff(path, saved(model))) == {"renamed"}


@pytest.mark.slow
def test_retraining_names_the_changed_weights_and_no_node(saved):
    path = REAL_MODELS["ocr_classifier"].path()  # its weights are Constant nodes
    model = onnx.load(path)
    (node,) = (node for node in model.graph.node if node.output == ["fc_0.w_0"])
    node.attribute[0].t.float_data[7] += 1
    diff = local.diff(path, saved(model))
    assert diff.summary == "1 weight changed."
    assert (diff.weights[0].name, diff.weights[0].aspect) == ("fc_0.w_0", "values")
    assert diff.unchanged_nodes == len(model.graph.node)


@pytest.mark.slow
def test_folding_batch_normalization_removes_no_convolution(tmp_path):
    path = REAL_MODELS["ocr_classifier"].path()
    local.edit(path, [{"op": "simplify"}], simpler := tmp_path / "simpler.onnx")
    before, after = (Counter(n.op_type for n in onnx.load(p).graph.node) for p in (path, simpler))

    nodes = local.diff(path, simpler).nodes

    assert before["Conv"] == after["Conv"] == 53
    assert (
        Counter(c.before.partition("(")[0] for c in nodes if c.kind == "removed") == before - after
    )
    assert [change for change in nodes if change.kind == "added"] == []


def test_an_inserted_node_leaves_similar_nodes_alone(diff_lines):
    first = XY + "{ [one] t = Neg(x) [two] y = Neg(t) }"
    second = XY + "{ [new] s = Neg(x) [one] t = Neg(s) [two] y = Neg(t) }"
    assert diff_lines(first, second) == [
        "nodes: added `new`: Neg(x) → s",
        "nodes: changed `one` (input 0): x → s",
    ]
    assert diff_lines(second, first)[0] == "nodes: removed `new`: Neg(x) → s"


def test_an_output_that_keeps_its_name_and_changes_its_source_is_listed(diff_lines):
    two = "(float[2] x) => (float[2] p, float[2] q) "
    lines = diff_lines(two + "{ p = Neg(x) q = Abs(x) }", two + "{ q = Neg(x) p = Abs(x) }")
    assert "outputs: changed `p` (source): Neg → Abs" in lines


def test_the_summary_distinguishes_a_rewired_output_from_one_whose_type_changed(tmp_path):
    onnx.save(parse(XY + "{ t = Neg(x) y = Identity(t) }"), first := tmp_path / "first.onnx")
    onnx.save(parse(XY + "{ y = Neg(x) }"), shorter := tmp_path / "shorter.onnx")
    wider_text = "(float[2] x) => (float[N] y) { y = Neg(x) }"
    onnx.save(parse(wider_text), wider := tmp_path / "wider.onnx")

    assert local.diff(first, shorter).summary.startswith("1 output rewired, ")
    assert local.diff(shorter, wider).summary == "1 output changed."


def test_exposing_a_value_adds_an_output_and_nothing_else(diff_lines):
    body = "{ t = Neg(x) y = Abs(t) }"
    lines = diff_lines(XY + body, "(float[2] x) => (float[2] t, float[2] y) " + body)
    assert lines == ["outputs: added `t`: float32[2]"]


def test_changes_inside_branches_and_functions_are_found(diff_lines):
    def branching(then, other):
        return f"""(float[2] x, bool c) => (float[2] y) {{ [if] y = If(c) <
            then_branch = a () => (float[2] t) {{ t = {then}(x) }},
            else_branch = b () => (float[2] t) {{ t = {other}(x) }} > }}"""

    assert diff_lines(branching("Neg", "Abs"), branching("Neg", "Exp")) == [
        "nodes: removed `t`: Abs(x) → t in if/else_branch",
        "nodes: added `t`: Exp(x) → t in if/else_branch",
    ]
    assert diff_lines(branching("Neg", "Abs"), branching("Abs", "Neg"))

    def calling(operator):
        body = f'<domain: "f", opset_import: ["": 17]> Act (a) => (b) {{ b = {operator}(a) }}'
        return parse(XY + "{ y = f.Act(x) } " + body, domain="f")

    assert diff_lines(calling("Neg"), calling("Abs")) == [
        "nodes: removed `b`: Neg(a) → b in f.Act",
        "nodes: added `b`: Abs(a) → b in f.Act",
    ]


def test_opsets_metadata_types_order_and_storage_are_compared(diff_lines):
    first = parse(XY + "{ s = Neg(x) t = Abs(w) y = Add(s, t) }", weights={"w": ONES})
    second = parse(
        "(float[N] x) => (float[2] y) { t = Abs(w) s = Neg(x) y = Add(s, t) }",
        opset=18,
        ir_version=9,
    )
    second.graph.initializer.append(helper.make_tensor("w", TensorProto.FLOAT, [2], [1, 1]))
    helper.set_model_props(first, {"gone": "1", "table": "x" * 5000 + "a"})
    helper.set_model_props(second, {"table": "x" * 5000 + "b"})
    assert diff_lines(first, second) == [
        "inputs: changed `x` (type): float32[2] → float32[N]",
        "model: changed `IR version`: 8 → 9",
        "model: changed `node order`",
        "opsets: changed `ai.onnx`: 17 → 18",
        "metadata: removed `gone`: 1",
        f"metadata: changed `table`: …{'x' * 20}a → …{'x' * 20}b",
        "weights: changed `w` (storage): raw → typed_list",
    ]


def test_a_weight_that_leaves_the_inputs_is_still_the_same_weight(diff_lines):
    listed = parse("(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }")
    listed.graph.initializer.append(numpy_helper.from_array(ONES, "w"))
    unlisted = parse(XY + "{ y = Add(x, w) }", weights={"w": ONES})
    assert diff_lines(listed, unlisted) == ["inputs: removed `w`: float32[2]"]


def test_a_constant_that_becomes_an_initializer_is_still_the_same_weight(diff_lines):
    weight = np.arange(9, dtype=np.float32)
    graph = "(float[9] x) => (float[9] y) { y = Add(x, w) }"
    held = parse(graph)
    constant = helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(weight))
    held.graph.node.insert(0, constant)
    removal = "nodes: removed `w`: Constant() → w"
    assert diff_lines(held, parse(graph, weights={"w": weight})) == [removal]
    _, change = diff_lines(held, parse(graph, weights={"w": -weight}))
    assert change.startswith("weights: changed `w` (values)")


def test_a_change_beyond_what_is_shown_of_a_long_attribute_is_found(diff_lines):
    def listing(last):
        model = parse(XY + "{ y = Relu(x) }")
        model.graph.node[0].attribute.append(helper.make_attribute("ids", [0] * 999 + [last]))
        return model

    (line,) = diff_lines(listing(1), listing(2))
    assert line.startswith("nodes: changed `y` (attribute ids)")


def test_a_limit_counts_what_it_leaves_out_and_drops_renames_first(saved):
    first = saved(XY + "{ [a] s = Neg(x) [b] t = Neg(s) [c] y = Elu(t) }")
    second = saved(XY + "{ [p] s = Neg(x) [q] t = Neg(s) [c] y = Elu <alpha = 2.0> (t) }")
    diff = local.diff(first, second, limit=1)
    assert [change.aspect for change in diff.nodes] == ["attribute alpha"]
    assert (diff.omitted, diff.summary) == ({"nodes": 2}, "2 nodes renamed, 1 node changed.")
