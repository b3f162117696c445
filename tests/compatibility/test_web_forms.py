"""A script that posts only the fields of the release's forms gets what it got then."""

import pytest

from tests.service.web.web_client import Page, WebClient
from tests.support.team import APPROVALS

pytestmark = pytest.mark.slow


def test_the_forms_act_without_the_fields_that_were_added_since(team, inproc):
    web = WebClient(inproc.app, inproc.token("alice", "approver"))
    team.release(3)
    csrf = web.get("/").hidden["csrf"]

    def post(path, **fields):
        return Page(web.http.post(f"/models/m/{path}", data={"csrf": csrf, **fields})).status

    assert post("aliases/production/rollback", expected_version="3") == 200
    assert post("versions/2/publish", new_alias="canary") == 200
    assert post("versions/2/withdraw", reason="Drifts", rollback="on") == 409
    assert team.aliases() == {"production": 2, "canary": 2}  # `canary` has no earlier version
    team.pipeline.unpublish("m", "canary")
    assert post("versions/2/withdraw", reason="Drifts", rollback="on") == 200
    assert team.aliases() == {"production": 1}

    team.pipeline.edit("m", 1, rename={"x": "features"})
    team.reviewer.set_policy("m", APPROVALS)
    assert post("versions/4/check", publish="production", allow_breaking="") == 200
    inproc.work()
    assert post("versions/4/review", decision="reject") == 200
    team.second.approve("m", 4)
    assert web.submit("/models/m/versions/4/review", decision="lift").status == 200
    assert team.aliases() == {"production": 4}

    web.submit("/", to="/sign-in", token=inproc.token("bob", "reader"))
    assert "bob · reader" in web.get("/").text
