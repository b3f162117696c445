"""MLflow's routes under tokens, bad input and damage."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnxgate import Problem
from onnxgate.api.mlflow.search import parse_filter
from onnxgate.domain.base import model_name
from onnxgate.domain.formats.mlflow import local_names
from tests.support.in_process import URL, InProcessRegistry
from tests.support.serving import damage_largest_blob, heavy, publish

API = f"{URL}/api/2.0/mlflow"
FILES = f"{API}-artifacts/artifacts"


def refusal(answer):
    assert answer.json().keys() == {"error_code", "message"}
    return answer.status_code, answer.json()["error_code"]


def test_tokens_and_their_scope_apply_on_every_route(inproc_each_db, samples):
    inproc = inproc_each_db
    for name in ("ocr", "secret"):
        publish(inproc.client(), name, samples.model(), samples)
    reader = inproc.http(inproc.token("triton", "reader", models="o*"))
    calls = ["get", "alias", "get-latest-versions"]
    for url in [
        *(f"{API}/registered-models/{call}?name=NAME&alias=production" for call in calls),
        *(f"{API}/model-versions/{c}?name=NAME&version=1" for c in ("get", "get-download-uri")),
        *(f"{FILES}{tail}" for tail in ("?path=NAME/1", "/NAME/1/MLmodel", "/NAME/1/model.onnx")),
    ]:
        assert reader.get(url.replace("NAME", "ocr")).status_code == 200
        assert refusal(reader.get(url.replace("NAME", "secret"))) == (403, "PERMISSION_DENIED")
        assert refusal(inproc.http().get(url.replace("NAME", "ocr"))) == (401, "UNAUTHENTICATED")
    for kind in ("registered-models", "model-versions"):
        [found] = reader.get(f"{API}/{kind}/search").json().values()
        assert [entity["name"] for entity in found] == ["ocr"]

    writer = inproc.http(inproc.token("pipeline", "writer", models="o*"))
    for http, name in [(reader, "ocr"), (writer, "secret")]:
        body = {"name": name, "alias": "staging", "version": "1"}
        answer = http.post(f"{API}/registered-models/alias", json=body)
        assert refusal(answer) == (403, "PERMISSION_DENIED")


def test_bad_input_is_refused_in_mlflows_shape(inproc, samples):
    publish(inproc.client(), "ocr", samples.model(), samples)
    http = inproc.http()
    for tail in [
        "registered-models/get",
        "registered-models/get?name=%00",
        "registered-models/alias?name=ocr&alias=1",
        "registered-models/search?max_results=0",
        "registered-models/search?page_token=-1",
        "model-versions/get?name=ocr&version=production",
        f"model-versions/get?name=ocr&version={'9' * 30}",
        "model-versions/search?filter=version_number%3D'x'",
    ]:
        assert refusal(http.get(f"{API}/{tail}"))[1] == "INVALID_PARAMETER_VALUE", tail
    for body in (b"[]", b"{", b'{"name": 1}', b'{"name": "\\ud800", "alias": "a", "version": 1}'):
        answer = http.post(f"{API}/registered-models/alias", content=body)
        assert refusal(answer)[1] == "INVALID_PARAMETER_VALUE", body
    for tail in ("", "?path=ocr", "/ocr/1/other", "/ocr/2/model.onnx"):
        assert refusal(http.get(f"{FILES}{tail}")) == (404, "RESOURCE_DOES_NOT_EXIST")
    assert refusal(http.put(f"{FILES}/ocr/1/model.onnx")) == (404, "ENDPOINT_NOT_FOUND")


def test_files_are_at_the_public_address(sandbox, samples, tmp_path):
    with InProcessRegistry(tmp_path, sandbox, public_url="https://models.example/gate/") as inproc:
        publish(inproc.client(), "ocr", samples.model(), samples)
        answer = inproc.http().get(f"{API}/model-versions/get-download-uri?name=ocr&version=1")
    expected = "https://models.example/gate/api/2.0/mlflow-artifacts/artifacts/ocr/1"
    assert answer.json() == {"artifact_uri": expected}


def test_a_damaged_file_is_never_sent_completely(inproc, samples):
    publish(inproc.client(), "ocr", heavy(samples.folder), samples)
    damage_largest_blob(inproc.registry.settings.data_dir)
    with pytest.raises(Problem, match="has lost its SHA-256"):
        inproc.http().get(f"{FILES}/ocr/1/model.onnx")


def test_external_data_cannot_stand_in_for_the_model_file(inproc, samples):
    publish(inproc.client(), "ocr", heavy(samples.folder, external="MLmodel"), samples)
    assert refusal(inproc.http().get(f"{FILES}?path=ocr/1")) == (409, "INVALID_STATE")
    assert "loader_module: mlflow.onnx" in inproc.http().get(f"{FILES}/ocr/1/MLmodel").text


_WORDS = ["name", "version_number", "tags.", "`a b`", "=", "<", " IN ", " LIKE ", " AND ", "'%'"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*_WORDS, "('1')", "1", "'", " "]), max_size=7).map("".join))
def test_a_filter_is_refused_or_can_be_evaluated(text):
    entity = {"name": "ocr", "version": "1", "tags": [{"key": "a b", "value": "x"}]}
    try:
        clauses = parse_filter(text, {"name": "name", "version_number": "version"})
    except Problem:
        return
    assert bool(clauses) == bool(text.strip())
    assert {clause.matches(entity) for clause in clauses} <= {True, False}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sets(st.text("a -/._图", min_size=1, max_size=4) | st.text(min_size=1, max_size=300)))
def test_any_mlflow_names_become_distinct_valid_names(names):
    ours = local_names(names | {"a-a"})
    assert len({model_name(name) for name in ours.values()}) == len(ours)
    assert ours["a-a"] == "a-a"
