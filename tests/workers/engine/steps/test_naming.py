"""Renames keep every output, in random graphs whose subgraphs read and reuse outer names."""

import random
from itertools import count

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnxgate.domain.errors import StepRefused
from onnxgate.domain.lineage import Identities
from onnxgate_workers.engine.apply_steps import apply_steps
from onnxgate_workers.engine.calls import ApplyStepsRequest, ModelInput, Workspace
from onnxgate_workers.engine.content import contents, extents_of, save_files
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.model import local_files
from tests.support.cases import parse
from tests.support.models import FEED, run


def edited(path, *steps, contract=None):
    files = local_files(path)
    identities = Identities.of_upload(OnnxModel.open(files).signature)
    parent = ModelInput(files=extents_of(files), identities=identities)
    request = ApplyStepsRequest(parent=parent, steps=steps, policy={"contract": contract})
    result = apply_steps(request, Workspace(path.parent))
    return save_files(contents(result.files), path.parent) if result.files else path


def renamed(path, names):
    return edited(path, {"op": "rename", "names": names})


def interface(path):
    graph = onnx.load(path).graph
    return list(graph.input), list(graph.output)


def vector(name):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [3])


def scalar(name, kind):
    return helper.make_tensor_value_info(name, kind, [])


class RandomGraph:
    def __init__(self, rng):
        self.rng = rng
        self.names = []
        self._numbers = count()

    def name(self):
        self.names.append(f"v{next(self._numbers)}")
        return self.names[-1]

    def weight(self):
        values = [self.rng.uniform(-2, 2) for _ in range(3)]
        return numpy_helper.from_array(np.array(values, np.float32), self.name())

    def nodes(self, visible, depth):
        """Appends the values that it makes to `visible`."""
        nodes = []
        for _ in range(self.rng.randint(1, 4)):
            kind = self.rng.choice(["Sub", "Mul", "Tanh", *(["If", "Loop"] if depth else [])])
            operands = self.rng.choices(visible, k=1 if kind == "Tanh" else 2)
            attributes = {}
            if kind == "If":
                operands = ["flag"]
                attributes = {f"{b}_branch": self.branch(visible, depth) for b in ("then", "else")}
            elif kind == "Loop":
                operands = ["trips", "", operands[0]]
                attributes = {"body": self.body(visible, depth)}
            nodes.append(helper.make_node(kind, operands, [self.name()], **attributes))
            visible.append(self.names[-1])
        return nodes

    def branch(self, outer, depth):
        weight = self.weight()
        nodes = self.nodes(visible := [*outer, weight.name], depth - 1)
        return helper.make_graph(nodes, "branch", [], [vector(visible[-1])], [weight])

    def body(self, outer, depth):
        index, go, go_on = self.name(), self.name(), self.name()
        # A body's input may hide an outer value of the same name.
        carried = self.rng.choice([self.name(), *outer[:2]])
        nodes = self.nodes(visible := [*outer, carried], depth - 1)
        nodes.append(helper.make_node("Identity", [go], [go_on]))
        inputs = [scalar(index, TensorProto.INT64), scalar(go, TensorProto.BOOL), vector(carried)]
        outputs = [scalar(go_on, TensorProto.BOOL), vector(visible[-1])]
        return helper.make_graph(nodes, "body", inputs, outputs)

    def model(self):
        inputs, weight = [self.name(), self.name()], self.weight()
        nodes = self.nodes(visible := [*inputs, weight.name], depth=3)
        outputs = dict.fromkeys([visible[-1], *self.rng.choices(visible[3:] + inputs, k=2)])
        trips = numpy_helper.from_array(np.array(2), "trips")
        ports = [*map(vector, inputs), scalar("flag", TensorProto.BOOL)]
        graph = helper.make_graph(nodes, "main", ports, list(map(vector, outputs)), [weight, trips])
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


@pytest.mark.parametrize("seed", range(120))
def test_a_random_rename_keeps_the_outputs_and_its_inverse_restores_the_interface(seed, tmp_path):
    builder = RandomGraph(rng := random.Random(seed))
    onnx.save(model := builder.model(), path := tmp_path / "model.onnx")
    public = list(dict.fromkeys(v.name for v in (*model.graph.input, *model.graph.output)))
    olds = rng.sample(public, rng.randint(1, len(public)))
    free = [name for name in builder.names if name not in public] + ["新", "a b", "v1_1", *olds]
    names = dict(zip(olds, rng.sample(free, len(olds)), strict=True))

    after = renamed(path, names)

    onnx.checker.check_model(after, full_check=True)
    for flag in (True, False):
        feed = {"v0": FEED[0], "v1": FEED[1], "flag": np.array(flag)}
        expected = {names.get(name, name): value for name, value in run(path, feed).items()}
        actual = run(after, {names.get(name, name): value for name, value in feed.items()})
        assert list(actual) == list(expected)
        np.testing.assert_equal(actual, expected)
    assert interface(renamed(after, {new: old for old, new in names.items()})) == interface(path)


def test_a_new_name_does_not_inherit_a_leftover_type(samples):
    path = samples.save(parse("(float[2,3] x) => (float[2,3] y) <int64[9] gone> { y = Neg(x) }"))

    after = renamed(path, {"y": "gone"})

    onnx.checker.check_model(after, full_check=True)
    np.testing.assert_equal(run(after, {"x": FEED}), {"gone": -FEED})


def test_a_sparse_weight_gives_up_its_name_like_a_dense_one(samples):
    model = parse("(float[3] x) => (float[3] y) { y = Add(x, bias) }")
    values = numpy_helper.from_array(np.array([5], np.float32), "bias")
    indices = numpy_helper.from_array(np.array([1]), "indices")
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [3]))

    after = renamed(samples.save(model), {"x": "bias"})

    np.testing.assert_equal(run(after, {"bias": FEED[0]}), {"y": FEED[0] + [0, 5, 0]})


def test_a_name_that_an_untouched_input_holds_is_refused(samples):
    with pytest.raises(StepRefused, match="`y`, `x` would all be called `x`"):
        renamed(samples.model(), {"y": "x"})


def test_standard_names_split_an_input_that_is_an_output_and_leave_defaults_alone(samples):
    text = "(float[3] bias, float[2,3] x) => (float[2,3] y, float[2,3] x) { y = Add(x, bias) }"
    path = samples.save(parse(text, weights={"bias": FEED[0]}))

    after = edited(path, {"op": "standardize_names"})

    assert [value.name for value in interface(after)[0]] == ["bias", "input_0"]
    expected = {"output_0": FEED + FEED[0], "output_1": FEED}
    np.testing.assert_equal(run(after, {"input_0": FEED}), expected)


THREE_INPUTS = (
    "(float[2,3] a, float[2,3] img_in, int64[2] c) => (float[2,3] y) { y = Sub(a, img_in) }"
)


def test_the_contract_matches_by_name_then_alias_then_type(samples):
    inputs = [
        {"name": "ids", "dtype": "int64"},
        {"name": "image", "aliases": ["img*"]},
        {"name": "a"},
    ]
    contract = {"inputs": inputs, "outputs": [{"name": "scores"}]}

    after = edited(
        samples.save(parse(THREE_INPUTS)), {"op": "standardize_names"}, contract=contract
    )

    names = [value.name for side in interface(after) for value in side]
    assert names == ["a", "image", "ids", "scores"]


def test_a_contract_that_could_match_two_ways_is_refused(samples):
    inputs = [{"name": name, "dtype": "float32"} for name in ("left", "right")]
    path = samples.save(parse(THREE_INPUTS))

    with pytest.raises(StepRefused, match="`left` matches `a`, `img_in`"):
        edited(path, {"op": "standardize_names"}, contract={"inputs": inputs})
