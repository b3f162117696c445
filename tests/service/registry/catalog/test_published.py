"""A consumer sees only what is published."""

import pytest

from onnxgate.registry.publishing.signing_keys import load_key
from tests.support.in_process import URL
from tests.support.refusals import refusal
from tests.support.team import APPROVALS, Team

pytestmark = pytest.mark.slow


MLFLOW = f"{URL}/api/2.0/mlflow"


def test_a_consumer_gets_what_is_published_and_nothing_else(inproc_each_db, samples, tmp_path):
    team, consumer = Team(inproc_each_db, samples), inproc_each_db.client("triton", "consumer")
    load_key(inproc_each_db.registry, only_machine=True)
    team.release(2)
    team.pipeline.withdraw("m", 2, "biased", rollback=True)
    team.push(samples.model(2))
    team.pipeline.push("draft", samples.model(), goldens=samples.goldens)

    assert [(model.name, model.latest_version) for model in consumer.models()] == [("m", 1)]
    assert [version.version for version in consumer.history("m") + consumer.find()] == [1, 1]
    assert consumer.verify(consumer.pull("m", "latest", tmp_path / "a", evidence=True).parent)
    assert consumer.sync("m", "production", tmp_path / "b").version == 1
    assert consumer.bundle("m", "latest", tmp_path / "c.tar.gz").exists()
    hidden = [
        "/models/draft",
        "/models/draft/versions",
        f"{MLFLOW}/registered-models/get?name=draft",
    ]
    for number in (2, 3):
        version = f"/models/m/versions/{number}"
        hidden += [version, f"{version}/files/model.onnx", f"{version}/bundles/triton.tar.gz"]
        hidden += [f"/models/m/published/{number}/evidence"]
        hidden += [f"{MLFLOW}-artifacts/artifacts/m/{number}/model.onnx"]
    assert {consumer.http.get(path).status_code for path in hidden} == {404}


def test_a_consumers_scope_limits_every_list(inproc_each_db, samples):
    admin = inproc_each_db.client("operator", "admin")
    consumer = inproc_each_db.client("triton", "consumer", models="ocr_*")
    for name in ("ocr_en", "ocrXen", "OCR_en"):
        admin.push(name, samples.model(), goldens=samples.goldens, publish="production")

    for_mlflow = consumer.http.get(f"{MLFLOW}/registered-models/search").json()["registered_models"]
    assert [model["name"] for model in for_mlflow] == ["ocr_en"]
    assert [model.name for model in consumer.models()] == ["ocr_en"]
    assert [version.model for version in consumer.find()] == ["ocr_en"]
    assert refusal(consumer.fetch, "ocrXen", "production").code == "model_out_of_scope"


def test_a_scratch_alias_proves_nothing(inproc_each_db, samples):
    team, consumer = Team(inproc_each_db, samples), inproc_each_db.client("triton", "consumer")
    team.reviewer.set_policy("m", APPROVALS)
    team.push(approved := samples.model(), publish="production")
    team.reviewer.approve("m", 1)
    team.pipeline.publish("m", 1, "scratch")
    team.push(unapproved := samples.model(), publish="scratch")

    assert consumer.version("m").version == consumer.published("m", "latest").version == 1
    assert team.pipeline.published("m", "latest").version == 2
    for client in (consumer, team.pipeline):
        assert client.verify(approved).evidence.publication.alias == "production"
        assert "never at `production`" in client.verify(unapproved).reasons[0].detail
        assert client.evidence("m", "latest").version == 1
        assert refusal(client.evidence, "m", "scratch").code == "not_published"
