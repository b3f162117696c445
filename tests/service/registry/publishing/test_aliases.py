"""Declared aliases, their order, and unpublishing."""

import pytest

from tests.service.web.web_client import WebClient
from tests.support.models import FEED, WEIGHT
from tests.support.refusals import reasons, refusal
from tests.support.released_client import read_everything, released_client
from tests.support.storage import codes
from tests.support.team import APPROVALS, Team, warnings

pytestmark = pytest.mark.slow


ORDER = {"aliases": {"staging": None, "production": {"after": "staging"}}}


def test_an_alias_that_differs_only_in_case_is_refused(team):
    team.reviewer.set_policy("m", APPROVALS)
    team.release(alias="Canary")

    assert reasons(team.pipeline.publish, "m", 1, "Production") == ["similar_alias"]
    assert team.outcome(team.push(publish="canary")) == ("refused", ["similar_alias"])
    team.pipeline.unpublish("m", "Canary")
    assert team.pipeline.publish("m", 2, "canary").aliases == ["canary"]


def test_only_declared_aliases_are_published_and_an_earlier_one_is_flagged(team):
    team.release(alias="prodution")
    team.reviewer.set_policy("m", ORDER)

    job = team.push(publish="prodution")

    assert (job.verdict, team.outcome(job)) == ("passed", ("refused", ["undeclared_alias"]))
    assert "Did you mean `production`?" in job.publication.reasons[0].detail
    assert warnings(team.pipeline.resolve("m", "prodution")) == ["undeclared_alias"]


def test_production_takes_only_what_staging_has_served_and_kept(team):
    team.reviewer.set_policy("m", ORDER)
    assert team.outcome(team.push(publish="production")) == ("refused", ["not_promoted"])
    team.release(3, "staging")
    team.pipeline.rollback("m", "staging")

    assert reasons(team.pipeline.publish, "m", 4, "production") == ["not_promoted"]
    assert team.pipeline.publish("m", 2, "production").version == 2


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"aliases": {"a": {"after": "b"}}}, "`b`, which is not declared"),
        ({"aliases": {"a": {"after": "b"}, "b": {"after": "a"}}}, "forms a circle"),
        ({"aliases": {"a": {"after": "a"}}}, "forms a circle"),
        ({"aliases": {"a": {}, "A": {}}}, "differ only in case"),
        ({"aliases": {"production": {}}, "approvals": {"prod": 1}}, "`approvals` names `prod`"),
    ],
)
def test_aliases_that_cannot_work_are_refused(policy, message, team):
    assert message in refusal(team.reviewer.set_policy, "m", policy).detail


def test_an_unpublished_alias_serves_nothing_and_keeps_its_history(inproc_each_db, samples):
    team = Team(inproc_each_db, samples)
    team.release(2)
    team.pipeline.fetch("m", "production")
    queued = team.push(publish="production", wait=False)
    assert reasons(team.pipeline.unpublish, "m", "production", expected_version=1) == [
        "alias_moved"
    ]

    assert team.pipeline.unpublish("m", "production", expected_version=2).version == 2

    for call in (team.pipeline.resolve, team.pipeline.fetch, team.pipeline.rollback):
        assert refusal(call, "m", "production").code == "alias_not_found"
    assert team.outcome(team.pipeline.wait(queued)) == ("refused", ["alias_moved"])
    assert (team.aliases(), team.pipeline.version("m", 2).aliases) == ({}, [])
    web = WebClient(inproc_each_db.app, inproc_each_db.token("auditor", "reader"))
    assert "Serves nothing" in web.get("/models/m/aliases/production").text
    assert "stopped serving" in web.get("/models/m").text
    team.pipeline.publish("m", 3, "production", expected_version=0)
    moves = team.pipeline.alias_history("m", "production")[:2]
    assert [(m.kind, m.previous_version) for m in moves] == [("publish", None), ("unpublish", 2)]


def test_unpublishing_is_no_way_round_the_interface_the_baseline_or_the_policy(team, samples):
    team.reviewer.set_policy("m", {"tolerances": {"*": {"max_accuracy_drop": 0.01}}})
    labelled = samples.npz(x=FEED, labels=(FEED @ WEIGHT).argmax(1))
    team.pipeline.push("m", samples.model(), goldens=labelled, publish="production")

    team.pipeline.unpublish("m", "production")

    renamed = team.pipeline.edit("m", 1, rename={"y": "z"}, publish="production")
    assert team.outcome(renamed) == ("refused", ["breaking_change"])
    worse = team.pipeline.push("m", samples.model(-1), publish="production")
    assert worse.verdict == "failed"
    assert list(team.pipeline.report("m", worse.version).baselines.values()) == [1]
    assert codes(refusal(team.admin.delete_version, "m", 1)) == ["baseline"]
    assert refusal(team.pipeline.set_policy, "m", {}).code == "approver_required"
    assert refusal(team.pipeline.rerecord_goldens, "m", 1).code == "approver_required"


def test_the_released_client_reads_everything_after_each_new_action(team, inproc):
    old = released_client(inproc, inproc.token("old", "admin"))
    team.reviewer.set_policy("m", ORDER)
    actions = [
        lambda: team.release(2, "staging"),
        lambda: team.push(publish="production"),
        lambda: team.pipeline.publish("m", 2, "production"),
        lambda: team.admin.create_token("triton", "consumer"),
        lambda: old.revoke_token("triton"),
        lambda: team.pipeline.withdraw("m", 2, "bad", rollback=True, unpublish=True),
        lambda: team.pipeline.unpublish("m", "staging"),
        lambda: team.admin.delete_unpublished("m", "0s"),
        lambda: team.admin.delete_model("m"),
        lambda: team.release(),
    ]

    for action in actions:
        action()
        read_everything(old)

    assert [token.role for token in old.tokens() if token.name == "triton"] == ["reader"]
    assert [token.role for token in team.admin.tokens() if token.name == "triton"] == ["consumer"]
