"""Reviews, and the requests that wait for them."""

import pytest

from tests.service.web.web_client import WebClient
from tests.support.team import APPROVALS

pytestmark = pytest.mark.slow

VERSIONS = "/models/m/versions"
TWO_APPROVALS = {"approvals": {"production": 2}}


def test_an_approval_counts_only_for_the_report_that_was_shown(inproc_each_db, samples):
    inproc = inproc_each_db
    author = WebClient(inproc.app, token := inproc.token("author", "approver"))
    first, second = (
        WebClient(inproc.app, inproc.token(name, "approver")) for name in ("one", "two")
    )
    pipeline = inproc.client("pipeline", "writer")
    pipeline.set_policy("m", TWO_APPROVALS)
    files = {"file": samples.model().read_bytes(), "goldens": samples.goldens.read_bytes()}
    inproc.http(token).post("/models/m/versions", files=files).raise_for_status()
    inproc.work()
    for _ in range(2):
        pipeline.edit("m", 1, rename={"x": "features"}, publish="production")

    def review_links():
        pages = [person.get("/approvals") for person in (author, first, second)]
        return [page.links.count(f"{VERSIONS}/2/review") for page in pages]

    assert review_links() == [0, 1, 1]
    assert "Approvals 1 for you" in first.get("/").text
    own = author.get(f"{VERSIONS}/2/review")
    assert "Someone else must decide" in own.text and "Approve" not in own.buttons
    form = first.get(f"{VERSIONS}/2/review")
    assert "no callers yet" in form.text and "Breaks callers" not in form.text
    pipeline.check("m", 2)
    refused = first.click(form, "Approve", comment="Looks right")
    assert refused.status == 409 and "Looks right" in refused.text
    assert pipeline.approvals("m", 2) == []

    first.click(refused, "Approve")
    assert review_links() == [0, 0, 1]
    second.click(f"{VERSIONS}/2/review", "Approve and publish")
    assert "Approved by one, two." in author.get("/models/m").text


def test_the_review_page_has_all_that_a_decision_needs(team, web):
    team.push(publish="production", metrics={"accuracy": 0.91})
    team.reviewer.set_policy("m", TWO_APPROVALS)
    team.push(publish="production", metrics={"accuracy": 0.93}, tags={"commit": "abc123"})
    team.reviewer.approve("m", 2, "Checked the slices")

    text = web.get(f"{VERSIONS}/2/review").text

    for words in (
        *("1 of 2 approvals", "Checked the slices", "commit: abc123", "accuracy0.930.91"),
        *("production" + "serves v1 now", "Callers need no change", "against the goldens"),
        *("Your approval publishes v2 at production at once", "model.onnx"),
    ):
        assert words in text
    team.pipeline.edit("m", 1, rename={"x": "features"})
    unrequested = web.get(f"{VERSIONS}/3/review").text
    assert "moves no alias" in unrequested and "Breaks callers: input x" in unrequested


def test_a_stale_request_is_not_offered_until_it_is_checked_again(team, web, inproc):
    team.reviewer.set_policy("m", APPROVALS)
    team.push(publish="production")
    team.reviewer.set_policy("m", APPROVALS | {"tolerances": {"*": {"atol": 0.1}}})

    listed, review = web.get("/approvals"), web.get(f"{VERSIONS}/1/review")

    assert f"{VERSIONS}/1/review" not in listed.links and "must be checked again" in listed.text
    assert list(review.buttons) == ["Sign out", "Reject"]
    web.click(f"{VERSIONS}/1/check", "Check again")
    inproc.work()
    web.click(f"{VERSIONS}/1/review", "Approve and publish")
    assert team.aliases() == {"production": 1}


def test_checking_again_asks_before_it_drops_an_approval(team, web, inproc):
    team.reviewer.set_policy("m", TWO_APPROVALS)
    team.push(publish="production")
    before = web.get(f"{VERSIONS}/1")
    team.reviewer.approve("m", 1)

    asked = web.click(before, "Check again")

    assert asked.status == 409 and "The approval by reviewer will lapse" in asked.text
    approved = web.get(f"{VERSIONS}/1")
    assert "Check again" not in approved.buttons and f"{VERSIONS}/1/check" in approved.links
    assert "Approvedreviewer" in approved.text
    web.click(asked, "Check again, and drop 1 approval")
    inproc.work()
    assert "Lapsed approvalreviewer" in web.get(f"{VERSIONS}/1").text


def test_a_request_can_be_cancelled_and_says_why_it_was_closed(team, web):
    team.reviewer.set_policy("m", APPROVALS)
    jobs = [team.push(publish="production") for _ in range(3)]
    form = web.get(f"{VERSIONS}/1")

    for _ in range(2):
        assert "alice cancelled the request" in web.click(form, "Cancel the request").text
    team.reviewer.approve("m", 3)

    assert team.outcome(jobs[0]) == ("refused", ["cancelled"])
    waiting, closed = web.get("/approvals").text.split("Closed in the last week")
    assert "Nothing awaits your approval" in waiting
    assert "alice cancelled the request" in closed and "moved to version 3" in closed
    assert "moved to version 3 after this was asked for" in web.get(f"{VERSIONS}/2").text


def test_a_deleted_versions_rejection_is_lifted_from_the_version_that_it_blocks(team, web, samples):
    team.push(file := samples.model())
    team.reviewer.reject("m", 1, "Biased")
    team.admin.delete_version("m", 1)
    team.push(file)
    assert "Blocked by a rejection" in web.get(f"{VERSIONS}/2").text

    lifted = web.click(f"{VERSIONS}/2/review", "Lift the rejection of v1")

    assert lifted.path == f"{VERSIONS}/2" and "Blocked by" not in lifted.text
    assert team.pipeline.publish("m", 2, "production").version == 2


def test_a_lift_ends_only_the_rejections_that_were_shown_and_says_if_it_publishes(team, web):
    team.reviewer.set_policy("m", APPROVALS)
    team.push(publish="production")
    team.reviewer.reject("m", 1, "Biased")
    form = web.get(f"{VERSIONS}/1/review")
    assert "Approve" in form.buttons
    team.second.reject("m", 1, "Too slow")

    again = web.click(form, "Lift the rejection")

    assert again.status == 409 and "second has rejected version 1" in again.text
    web.click(again, "Approve")
    assert team.aliases() == {}
    web.click(f"{VERSIONS}/1/review", "Lift the rejection and publish")
    assert team.aliases() == {"production": 1}
