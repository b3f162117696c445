import onnx
import pytest
from onnx import helper

from tests.support.cases import X_TO_Y, W, parse


def test_pruning_keeps_what_only_a_branch_reads_and_cleans_the_branch(upload):
    text = """(float[2,3] x, bool flag) => (float[2,3] y) {
        kept = Relu(x)
        dead = MatMul(x, w)
        y = If(flag) <
            then_branch = a () => (float[2,3] t) { unused = Neg(dead) t = Neg(kept) },
            else_branch = b () => (float[2,3] e) { e = Abs(x) }
        >
    }"""
    child = upload(text, weights={"w": W}).edit({"op": "prune"})
    assert child.operators == ["Relu", "If"]
    assert not child.proto.graph.initializer
    assert "2 nodes, 1 weight" in child.notes
    assert child.is_proven


def test_a_numbered_node_takes_no_name_that_another_has(upload):
    parent = upload(X_TO_Y + "{ [n] a = Abs(x) [n] b = Neg(a) [n_1] c = Abs(b) y = Neg(c) }")
    child = parent.edit({"op": "unique_node_names"})
    assert [node.name for node in child.proto.graph.node] == ["n", "n_2", "n_1", ""]


@pytest.mark.slow
def test_a_chain_far_deeper_than_pythons_stack_is_sorted_renamed_and_pruned(upload):
    length = 20_000
    model = parse("(float[2,3] v0) => (float[2,3] y) { y = Neg(v0) }")
    model.graph.node[0].input[0] = f"v{length}"
    model.graph.node.extend(
        helper.make_node("Neg", [f"v{index}"], [f"v{index + 1}"], "same")
        for index in reversed(range(length))
    )
    child = upload(model).edit(
        {"op": "prune"},
        {"op": "unique_node_names"},
        {"op": "toposort"},
        {"op": "rename", "names": {"v0": "x"}},
    )
    nodes = onnx.load(child.path).graph.node
    assert [node.input[0] for node in nodes] == ["x", *(f"v{n + 1}" for n in range(length))]
