"""Requests that start a job."""

import pytest


def test_an_idempotency_key_gives_the_same_job_for_the_same_request_only(inproc, samples):
    http, first, second = inproc.http(), samples.model().read_bytes(), samples.model().read_bytes()

    def upload(content):
        return http.post("/models/m/versions", content=content, headers={"Idempotency-Key": "k"})

    assert upload(first).json()["id"] == upload(first).json()["id"]
    assert upload(second).json()["code"] == "idempotency_key_reused"
    assert len(http.get("/jobs").json()["items"]) == 1
    assert len(list(inproc.registry.settings.data_dir.glob("incoming/*"))) == 1


@pytest.mark.parametrize(
    "body", ['{"description": "d", "upload": "ID"}', "upload: 'ID'\ndescription: d"]
)
def test_a_push_names_its_upload_under_curls_default_content_type(inproc, samples, body):
    http, client, model = inproc.http(), inproc.client(), samples.model().read_bytes()
    upload = http.post("/models/m/uploads", content=model).json()["id"]

    def post(content):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return http.post("/models/m/versions", content=content, headers=form)

    assert client.wait(post(body.replace("ID", upload)).json()["id"]).version == 1
    assert client.version("m", 1).description == "d"
    assert post('{"upload": "cut off').json()["code"] == "malformed_document"
    assert post(model + b'upload: "a model may hold any text"').status_code == 202
