import hashlib

import numpy as np
import pytest
from onnx import helper

from onnxgate import Problem
from onnxgate_workers import local
from tests.support.cases import parse
from tests.support.models import WEIGHT

RENAMED = {
    "signature": "(float[N,3] image) => (float[N,3] y)",
    "body": "{ y = MatMul(image, weight) }",
}


def chain(length):
    model = parse("(float[2] v0) => (float[2] y) { }")
    names = [*(f"v{index}" for index in range(length)), "y"]
    model.graph.node.extend(
        helper.make_node("Neg", [names[i]], [names[i + 1]], f"n{i}") for i in range(length)
    )
    return model


def test_the_graph_of_a_version_is_that_of_its_file(client, name, samples):
    path = samples.model()
    client.push(name, path)
    graph = client.graph(name)
    assert graph.initializers.items[0].digest == hashlib.sha256(WEIGHT).hexdigest()[:32]
    assert graph.model_dump() == local.inspect(path).model_dump(exclude={"advice", "target"})


def test_the_graph_is_paged_and_searched_over_http(server, client, name, saved):
    client.push(name, saved(chain(1200)))
    url = f"/models/{name}/versions/1/graph"
    with server.http() as http:
        first = http.get(url, params={"limit": 2, "q": "N119"}).json()["nodes"]
        query = {"limit": 100, "q": "N119", "cursor": first["next_cursor"]}
        rest = http.get(url, params=query).json()["nodes"]
        refusals = [http.get(url, params=bad) for bad in ({"cursor": "-1"}, {"only": "edges"})]
    expected = ["n119", *(f"n119{digit}" for digit in range(10))]
    assert [node["name"] for node in first["items"] + rest["items"]] == expected
    assert (first["total"], rest["next_cursor"]) == (11, None)
    assert [(r.status_code, r.json()["code"]) for r in refusals] == [(422, "invalid_request")] * 2
    assert [node.name for node in client.graph(name).nodes.items] == [f"n{i}" for i in range(1200)]
    assert len(client.graph(name, limit=1001).values.items) == 1001


def test_a_rename_shows_as_one_after_an_edit_and_between_unrelated_uploads(client, name, samples):
    client.push(name, samples.model(), rename={"x": "image"})
    client.push(name, samples.model(2.0, **RENAMED))
    assert client.diff(name, 1, 2).summary == "1 input renamed."
    unrelated = client.diff(name, 1, "latest")
    assert [str(change) for change in unrelated.inputs] == ["renamed `x` to `image`"]
    assert [(change.name, change.aspect) for change in unrelated.weights] == [("weight", "values")]
    assert unrelated.nodes == []
    with pytest.raises(Problem, match="Version 9 of"):
        client.diff(name, 1, 9)


def test_a_diff_reaches_only_models_that_the_token_may_read(inproc, samples):
    admin = inproc.client("admin", "admin")
    for model in ("ours", "theirs"):
        admin.push(model, samples.model())
    assert admin.diff("ours", 1, 1, other_model="theirs").unchanged_nodes == 1
    reader = inproc.client("reader", "reader", models="ours")
    assert reader.diff("ours", 1, 1).identical
    for call in (
        lambda: reader.diff("ours", 1, 1, other_model="theirs"),
        lambda: reader.graph("theirs"),
    ):
        with pytest.raises(Problem) as refused:
            call()
        assert refused.value.status == 403


def test_a_dry_run_reports_the_diff_and_stores_no_version(client, name, samples):
    client.push(name, samples.model(), goldens=samples.goldens)
    found = client.edit(name, 1, rename={"x": "image"}, dry_run=True).result["dry_run"]
    assert (found["verdict"], found["diff"]["summary"]) == ("passed", "1 input renamed.")
    assert len(client.history(name)) == 1


def test_odd_text_in_a_dry_run_survives_either_database(inproc_each_db, samples):
    model = parse("(float[2] x) => (float[2] y) { t = Neg(x) y = Abs(x) }")
    model.graph.node[0].name = "nul\0"
    helper.set_model_props(model, {"nul\0": "\0"})
    client = inproc_each_db.client()
    client.push("odd", samples.save(model), goldens=samples.npz(x=np.float32([1, 2])))
    assert client.graph("odd").metadata == {"nul\0": "\0"}
    found = client.edit("odd", 1, [{"op": "prune"}], dry_run=True).result["dry_run"]
    assert found["diff"]["nodes"][0]["name"].startswith("nul")
