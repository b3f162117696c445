"""A withdrawal follows the lineage."""

import pytest
from sqlalchemy import update

from onnxgate.store.tables.catalog import Version
from tests.service.web.web_client import WebClient
from tests.support.in_process import URL
from tests.support.refusals import reasons, refusal
from tests.support.team import stamp, warnings

pytestmark = pytest.mark.slow


def test_withdrawing_an_upload_takes_its_renamed_copy_out_of_service(team, tmp_path):
    for _ in range(2):
        team.push(rename={"x": "image"}, publish="production")
    pulled = team.pipeline.pull("m", 4, tmp_path)

    refused = refusal(team.pipeline.withdraw, "m", 3, "trained on the test set")
    assert refused.code == "version_is_served"
    assert "Version 4, a copy or a descendant of it, is served at `production`" in refused.detail
    withdrawn = team.pipeline.withdraw("m", 3, "trained on the test set", rollback=True)

    assert [(move.kind, move.version) for move in withdrawn.moves] == [("rollback", 2)]
    assert reasons(team.pipeline.publish, "m", 4, "production") == ["withdrawn"]
    assert refusal(team.pipeline.published, "m", 4).code == "not_published"
    assert [reason.code for reason in team.pipeline.verify(pulled).reasons] == ["withdrawn"]
    uploaded_again = team.pipeline.push("m", pulled).version
    edited = team.pipeline.edit("m", uploaded_again, stamp(1)).version
    assert reasons(team.admin.publish, "m", edited, "production") == ["withdrawn"]


def test_withdrawing_an_edit_leaves_its_parent_even_if_a_later_edit_returns_to_its_bytes(team):
    team.release()
    team.pipeline.edit("m", 1, rename={"x": "a"}, publish="production", allow_breaking=True)
    team.pipeline.edit("m", 2, rename={"a": "x"})
    assert team.pipeline.version("m", 3).digest == team.pipeline.version("m", 1).digest

    team.pipeline.withdraw("m", 2, "the wrong name", rollback=True)

    assert team.aliases() == {"production": 1}
    assert team.pipeline.published("m", "latest").version == 1
    assert reasons(team.pipeline.publish, "m", 3, "staging") == ["withdrawn"]


@pytest.mark.parametrize("before", [[], [{"op": "dynamic_batch"}]], ids=["alone", "after a step"])
def test_only_a_direct_publication_serves_withdrawn_weights_with_a_new_stamp(before, team, samples):
    def export():
        return samples.model(1, "(float[2,3] x) => (float[2,3] y)")

    team.push(export(), steps=before, publish="production")
    good, file = team.aliases()["production"], export()
    for build in (1, 2):
        team.push(file, steps=before + stamp(build), publish="production")
    team.pipeline.withdraw("m", "production", "leaks", rollback=True)
    assert team.aliases() == {"production": good}

    job = team.push(file, steps=before + stamp(3), publish="production")
    assert team.outcome(job) == ("refused", ["withdrawn"])
    published = team.pipeline.publish("m", job.version, "production")

    assert "differs only by bit-for-bit steps from version" in published.warnings[0].detail
    assert warnings(team.pipeline.alias_history("m", "production")[0]) == ["withdrawn"]
    team.push(export(), steps=before, publish="production")
    assert team.pipeline.rollback("m", "production").version == job.version


def test_a_version_with_no_predecessor_is_withdrawn_by_unpublishing(team):
    team.release(2)
    team.pipeline.publish("m", 2, "canary")
    assert "`unpublish`" in refusal(team.pipeline.withdraw, "m", 2, "bad", rollback=True).detail
    assert team.aliases() == {"production": 2, "canary": 2}

    withdrawn = team.pipeline.withdraw("m", 2, "bad", rollback=True, unpublish=True)

    moves = {move.alias: move.kind for move in withdrawn.moves}
    assert moves == {"production": "rollback", "canary": "unpublish"}
    assert team.aliases() == {"production": 1}


def test_what_an_earlier_release_left_served_stays_served_with_a_warning(team, inproc):
    team.push(rename={"x": "image"}, publish="production")
    with inproc.registry.write() as session:  # all that a withdrawal did in release 0.1.0
        session.execute(update(Version).filter_by(number=1).values(withdrawal_reason="leaks"))
    consumer = inproc.client("triton", "consumer")

    for ref in ("production", "latest", 2):
        served = consumer.published("m", ref)
        assert (served.version, served.status, warnings(served)) == (2, "passed", ["withdrawn"])
    assert "leaks" in refusal(consumer.evidence, "m", 2).detail
    web = WebClient(inproc.app, inproc.token("auditor", "reader"))
    assert all(
        "was withdrawn" in web.get(page).text for page in ("/models/m", "/models/m/versions/2")
    )

    team.pipeline.withdraw("m", 1, "leaks", unpublish=True)
    assert refusal(consumer.published, "m", 2).code == "not_published"


def test_latest_skips_what_was_rolled_back_rejected_or_unpublished(team, inproc):
    def latest():
        call = {"name": "m", "stages": "None"}
        url = f"{URL}/api/2.0/mlflow/registered-models/get-latest-versions"
        [for_mlflow] = team.pipeline.http.get(url, params=call).json()["model_versions"]
        assert int(for_mlflow["version"]) == team.pipeline.published("m", "latest").version
        return int(for_mlflow["version"])

    team.release(2)
    team.pipeline.rollback("m", "production")
    assert latest() == 1
    team.pipeline.publish("m", 2, "production")
    assert latest() == 2
    team.reviewer.reject("m", 2)
    assert latest() == 1
    team.reviewer.lift_rejection("m", 2)
    team.release(alias="canary")
    assert latest() == 3
    team.pipeline.unpublish("m", "canary")
    assert latest() == 2
    team.pipeline.publish("m", 1, "canary")
    team.pipeline.rollback("m", "canary")
    assert latest() == 3


def test_only_an_approver_serves_blocked_graphs_with_other_companions(team, samples, tmp_path):
    graph = samples.model()

    def push(vocabulary):
        (tmp_path / "model.onnx").write_bytes(graph.read_bytes())
        (tmp_path / "vocab.txt").write_text(vocabulary)
        return team.push(tmp_path, all_files=True, publish="production", allow_breaking=True)

    push("wrong")
    team.reviewer.reject("m", 1)
    assert team.outcome(push("right")) == ("refused", ["rejected"])
    assert reasons(team.pipeline.publish, "m", 2, "staging") == ["rejected"]
    assert warnings(team.second.publish("m", 2, "staging")) == ["rejected"]
    assert team.pipeline.published("m", "latest").version == 2

    team.pipeline.withdraw("m", 1, "the wrong vocabulary", unpublish=True)
    assert team.aliases() == {}
    team.second.publish("m", 2, "staging")
    assert team.pipeline.verify(tmp_path)
