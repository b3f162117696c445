import gzip
import hashlib
import json
import math
import sys
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnxgate.domain.artifacts import STRUCTURE, WEIGHTS
from onnxgate.domain.errors import Problem
from onnxgate.domain.inspection.listing import graph_view
from onnxgate.domain.inspection.structure import Structure
from onnxgate_workers import local
from onnxgate_workers.engine.calls import DescribeRequest, Workspace
from onnxgate_workers.engine.content import Content, extents_of
from onnxgate_workers.engine.describe import describe
from onnxgate_workers.engine.graph.model import local_files
from tests.support.cases import all_cases, parse, write_case
from tests.support.real_models import REAL_MODELS

W = np.arange(12, dtype=np.float32).reshape(3, 4)
BRANCHING = """(float[N,3] x, bool flag) => (float[N,4] y) {
    [project] h = MatMul(x, w)
    [choose] y = If(flag) <
        then_branch = a () => (float[N,4] t) { [leak] t = LeakyRelu <alpha = 0.1> (h) },
        else_branch = b () => (float[N,4] t) { [square] t = Mul(h, h) }
    >
}"""


def packed_structure(path):
    request = DescribeRequest(files=extents_of(local_files(path)))
    return Content(describe(request, Workspace(path.parent)).artifacts[STRUCTURE]).read()


def stored_view(path, **search):
    return graph_view(Structure.unpack(packed_structure(path)), **search)


def named(listing):
    return {item.name: item for item in listing.items}


def test_the_overview_has_versions_metadata_interface_and_totals(saved):
    model = parse(BRANCHING, weights={"w": W})
    model.producer_name, model.producer_version = "exporter", "2.1"
    helper.set_model_props(model, {"labels": "cat,dog"})
    view = stored_view(saved(model))
    assert (view.ir_version, view.producer, view.opsets) == (8, "exporter 2.1", {"ai.onnx": 17})
    assert view.metadata == {"labels": "cat,dog"}
    assert [str(port) for port in view.inputs] == ["float32[N, 3]", "bool[]"]
    assert view.operators == {"MatMul": 1, "If": 1, "LeakyRelu": 1, "Mul": 1}
    assert (view.parameters, view.weight_bytes) == (W.size, W.nbytes)


def test_nodes_have_attributes_and_inferred_shapes_in_subgraphs_too(saved):
    nodes = named(stored_view(saved(BRANCHING, weights={"w": W})).nodes)
    assert nodes["project"].outputs[0].shape == ["N", 4]
    assert nodes["leak"].graph == "choose/then_branch"
    assert nodes["leak"].attributes == {"alpha": 0.1}
    assert str(nodes["leak"].inputs[0]) == "float32[N, 4]"
    assert nodes["choose"].attributes["else_branch"]["graph"] == nodes["square"].graph


def test_a_dimension_of_minus_one_is_not_calculated_with(saved):
    path = saved(
        "(float[-1,3] x) => (float[?,3] y) { t = Pad(x, pads) y = Neg(t) }",
        weights={"pads": np.int64([2, 0, 2, 0])},
    )
    assert named(stored_view(path).values)["t"].shape == [None, 3]


def test_a_value_knows_its_kind_producer_and_consumers_across_scopes(saved):
    view = stored_view(saved(BRANCHING, weights={"w": W}))
    values = named(view.values)
    assert [values[name].kind for name in "xwh"] == ["input", "initializer", "node_output"]
    assert values["h"].producer.name == "project"
    assert sorted(node.name for node in values["h"].consumers) == ["leak", "square"]
    assert (values["y"].is_output, values["h"].is_output) == (True, False)
    producers = {
        value.graph: value.producer.name for value in view.values.items if value.name == "t"
    }
    assert producers == {"choose/then_branch": "leak", "choose/else_branch": "square"}


def test_a_weight_has_one_digest_however_it_is_stored(saved, tmp_path):
    values = np.arange(600, dtype=np.float32)
    model = parse("(float[600] x) => (float[600] y) { y = Sum(x, raw, typed, outside) }")
    outside = numpy_helper.from_array(values, "outside")
    onnx.external_data_helper.set_external_data(outside, "w.bin")
    model.graph.initializer.extend(
        [
            numpy_helper.from_array(values, "raw"),
            helper.make_tensor("typed", TensorProto.FLOAT, [600], values.tolist()),
            outside,
        ]
    )
    found = stored_view(saved(model)).initializers.items
    assert [weight.storage for weight in found] == ["raw", "typed_list", "external"]
    assert {weight.digest for weight in found} == {hashlib.sha256(values).hexdigest()[:32]}
    assert {(weight.dtype, weight.size) for weight in found} == {("float32", 2400)}


def test_a_sparse_initializer_is_listed_with_its_dense_shape(saved):
    model = parse("(float[9] x) => (float[9] y) { y = Add(x, s) }")
    values = numpy_helper.from_array(np.float32([1, 2]), "s")
    indices = numpy_helper.from_array(np.int64([0, 5]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [9]))
    (found,) = stored_view(saved(model)).initializers.items
    assert (found.name, found.storage, found.shape, found.size) == ("s", "sparse", [9], 8)


def test_known_weights_are_not_read_again(saved, tmp_path):
    weight = np.ones(50_000, np.float32)
    path = saved("(float[50000] x) => (float[50000] y) { y = Add(x, w) }", weights={"w": weight})
    request = DescribeRequest(files=extents_of(local_files(path)))
    first = describe(request, Workspace(tmp_path)).artifacts
    path.write_bytes(path.read_bytes().replace(weight.tobytes(), bytes(weight.nbytes)))
    request.known_weights = first[WEIGHTS]
    again = describe(request, Workspace(tmp_path)).artifacts
    assert Content(again[STRUCTURE]).read() == Content(first[STRUCTURE]).read()
    assert packed_structure(path) != Content(first[STRUCTURE]).read()


def test_pages_cover_every_node_once_and_search_narrows_all_lists(saved):
    path = saved(BRANCHING, weights={"w": W})
    first = stored_view(path, limit=3)
    second = stored_view(path, limit=3, cursor=first.nodes.next_cursor, only="nodes")
    names = [node.name for node in first.nodes.items + second.nodes.items]
    assert sorted(names) == ["choose", "leak", "project", "square"]
    assert (second.nodes.next_cursor, second.values.items, second.values.total) == (None, [], 7)
    assert list(named(stored_view(path, q="leakyRELU").nodes)) == ["leak"]
    by_value = stored_view(path, q="flag")
    assert (list(named(by_value.nodes)), list(named(by_value.values))) == (["choose"], ["flag"])
    assert by_value.initializers.total == 0


def test_odd_attributes_and_text_come_out_as_strict_json(saved):
    model = parse("(float[2] x) => (float[2] y) { y = com.example.Odd(x) }", domain="com.example")
    attributes = {"nan": math.nan, "far": [-math.inf], "raw": b"\xff\x00", "long": [*range(500)]}
    attributes["misfit"] = TensorProto(dims=[2], data_type=TensorProto.FLOAT, raw_data=b"abc")
    attributes["untyped"] = TensorProto(dims=[-1], data_type=99)
    attributes["half"] = helper.make_tensor("", TensorProto.BFLOAT16, [2], [1.5, math.nan])
    node = model.graph.node[0]
    node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
    node.attribute.add(name="old", i=3)
    node.attribute.add(name="empty")
    node.name, model.doc_string = "@@@@", "####"
    path = saved(model)
    garbled = path.read_bytes().replace(b"####", b"caf\xe9").replace(b"@@@@", b"\xff\xfeab")
    path.write_bytes(garbled)

    json.loads(gzip.decompress(packed_structure(path)), parse_constant=pytest.fail)
    view = stored_view(path)
    shown = view.nodes.items[0].attributes
    assert (view.doc, view.nodes.items[0].name) == ("caf\ufffd", "\ufffd\ufffdab")
    assert (shown["nan"], shown["far"], shown["raw"]) == ("nan", ["-inf"], "\\xff\x00")
    assert (shown["long"]["length"], shown["old"], shown["empty"]) == (500, 3, None)
    assert shown["half"]["values"] == [1.5, "nan"]
    assert "values" not in shown["misfit"]


def test_a_cycle_and_an_undefined_value_are_described_as_they_are(saved):
    path = saved("(float[2] x) => (float[2] a) { a = Add(b, ghost) b = Relu(a) }")
    values = named(stored_view(path).values)
    assert values["ghost"].kind == "undefined"
    assert (values["b"].producer.op_type, values["b"].consumers[0].op_type) == ("Relu", "Add")
    assert local.diff(path, path).identical


def test_declared_shapes_remain_when_inference_fails(saved):
    view = stored_view(saved("(float[2] x) => (float[2] y) { t = not.imported.Op(x) y = Relu(t) }"))
    assert "not.imported" in view.inference_error
    assert [value.shape for value in view.values.items] == [[2], None, [2]]


@pytest.mark.parametrize("case", list(all_cases()), ids=lambda case: case.name)
def test_every_fault_case_is_described_or_refused_as_an_upload_is(case, tmp_path):
    write_case(case, tmp_path)
    path = next(tmp_path.rglob("model.onnx"))
    if case.zero_fill:
        path.write_bytes(b"")  # its gigabytes have no bearing here
    try:
        inspection = local.inspect(path)
    except Problem:
        assert case.expect == "rejected" or case.zero_fill
        return
    main = [node.op_type for node in inspection.nodes.items if not node.graph]
    assert main == [node.op_type for node in case.model.graph.node]
    assert local.diff(path, path).identical


@pytest.mark.slow
def test_a_real_model_is_described_as_onnx_reads_it():
    path = REAL_MODELS["minilm"].path()
    graph, found = onnx.load(path).graph, local.inspect(path)
    assert found.operators == Counter(node.op_type for node in graph.node)
    assert {weight.name: weight.digest for weight in found.initializers.items} == {
        tensor.name: hashlib.sha256(numpy_helper.to_array(tensor)).hexdigest()[:32]
        for tensor in graph.initializer
    }


@pytest.mark.slow
def test_a_chain_far_longer_than_the_recursion_limit_is_inspected_and_compared(saved):
    length = 5 * sys.getrecursionlimit()

    def chain(prefix):
        names = ["x", *(f"{prefix}{index}" for index in range(length - 1)), "y"]
        model = parse("(float[2] x) => (float[2] y) { }")
        model.graph.node.extend(
            helper.make_node("Neg", [names[index]], [names[index + 1]]) for index in range(length)
        )
        return saved(model)

    first, second = chain("a"), chain("b")
    inspection = local.inspect(first, limit=1)
    assert (inspection.nodes.total, inspection.advice) == (length, [])
    assert local.diff(first, second).summary == f"{length - 1:,} values renamed."


def test_a_document_of_the_first_format_stays_readable_and_a_later_one_is_refused():
    overview = {
        "inputs": [{"name": "x", "dtype": "float32", "shape": [2]}],
        "outputs": [],
        "ir_version": 8,
        "producer": "",
        "opsets": {},
        "operators": {"Neg": 1},
        "parameters": 0,
        "name": "g",
        "doc": "",
        "model_version": 0,
        "metadata": {},
        "functions": [],
        "weight_bytes": 0,
        "declared_shapes": 0,
        "inference_error": None,
    }
    document = {
        "format": 1,
        "overview": overview,
        "graphs": [{"label": "", "inputs": [0]}],
        "nodes": [{"op_type": "Neg", "inputs": [0], "outputs": [1], "added_later": True}],
        "values": [{"name": "x", "kind": "input", "consumers": [0]}, {"name": "y", "producer": 0}],
    }
    view = graph_view(Structure.unpack(gzip.compress(json.dumps(document).encode())))
    assert view.nodes.items[0].outputs[0].name == "y"
    with pytest.raises(Problem, match="newer release"):
        Structure.unpack(gzip.compress(json.dumps(document | {"format": 2}).encode()))
