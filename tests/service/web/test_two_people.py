"""Double clicks, and two people at once, in Chromium and on each database."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest

from tests.service.web.web_client import WebClient
from tests.support.team import APPROVALS, Team

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

VERSIONS = "/models/m/versions"
PRODUCTION = "/models/m/aliases/production"

on_one_database = pytest.mark.parametrize("inproc_each_db", ["sqlite"], indirect=True)


class SlowAnswers:
    """Holds back the answer to a first click until the second arrives, as a slow network does."""

    def __init__(self, app):
        self._app, self._armed = app, False

    def __call__(self, environ, start_response):
        if environ["PATH_INFO"] == "/first-click-done":
            self._first.wait(60)
            start_response("204 No Content", [])
            return []
        answer = self._app(environ, start_response)
        if self._armed and environ["REQUEST_METHOD"] == "POST":
            if self._first.is_set():
                self._armed = False
                self._second.set()
            else:
                self._first.set()
                self._second.wait(60)
        return answer

    def double_click(self, page, label):
        self._first, self._second, self._armed = Event(), Event(), True
        with page.expect_event("load"):
            page.get_by_role("button", name=label, exact=True).evaluate(
                """button => {
                    fetch("/first-click-done").then(() => button.click());
                    button.click();
                }"""
            )
        assert self._second.is_set()
        expect(page.get_by_role("alert")).to_have_count(0)


@pytest.fixture
def inproc(inproc_each_db):
    return inproc_each_db


def click(tab, label):
    with tab.page.expect_event("load"):
        tab.page.get_by_role("button", name=label, exact=True).click()


def refused(tab, label):
    """Click a button, and give the reasons with which its form comes back."""
    click(tab, label)
    reasons = tab.page.get_by_role("alert").inner_text()
    [error] = tab.errors
    assert "409" in error
    tab.errors.clear()
    return reasons


def sign_in(inproc, url, open_tab, *names):
    tabs = [open_tab(url) for _ in names]
    for tab, name in zip(tabs, names, strict=True):
        tab.sign_in(inproc.token(name, "approver"))
    return tabs


def test_each_form_clicked_twice_has_one_effect_and_shows_its_success(
    inproc, samples, serve, open_tab
):
    team, slow = Team(inproc, samples), SlowAnswers(inproc.app)
    team.release(4)
    page = open_tab(serve(slow)).page
    # A hidden tab does not refresh itself, so no reload can come between the two clicks.
    page.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
    page.goto("/sign-in")
    page.get_by_label("Token").fill(inproc.token("alice", "approver"))
    slow.double_click(page, "Sign in")

    def twice(path, label, **entries):
        page.goto(path)
        for field, text in entries.items():
            page.get_by_label(field).fill(text)
        slow.double_click(page, label)
        return page.locator("main").inner_text()

    assert "production serves version 3" in twice(f"{PRODUCTION}/rollback", "Roll back to v3")
    withdrawn = twice(f"{VERSIONS}/3/withdraw", "Withdraw and roll back", Reason="Wrong labels")
    assert "Version 3 is withdrawn. production now serves version 2." in withdrawn
    assert "now serves nothing" in twice(f"{PRODUCTION}/unpublish", "Unpublish v2")
    assert "now serves version 2" in twice(f"{VERSIONS}/2/publish?alias=production", "Publish")
    assert "You rejected version 4" in twice(f"{VERSIONS}/4/review", "Reject")
    assert "You lifted" in twice(f"{VERSIONS}/4/review", "Lift the rejection")
    assert "Queued" in twice(f"{VERSIONS}/2", "Check again")
    slow.double_click(page, "Cancel job")
    assert "Renamed y to scores" in twice(f"{VERSIONS}/2/rename", "Rename", Output="scores")
    slow.double_click(page, "Cancel job")
    team.reviewer.set_policy("m", APPROVALS)
    assert "Queued" in twice(f"{VERSIONS}/1/publish?alias=production", "Check, then publish")
    inproc.work()
    assert "production now serves version 1" in twice(f"{VERSIONS}/1/review", "Approve and publish")

    jobs = [(job.kind, job.state) for job in team.admin.jobs("m") if job.author == "alice"]
    assert jobs == [("check", "done"), ("edit", "cancelled"), ("check", "cancelled")]
    assert [event.kind for event in team.admin.events("m", actor="alice")][::-1] == [
        *("alias.rolled_back", "version.withdrawn", "alias.rolled_back", "alias.unpublished"),
        *("alias.published", "version.rejected", "rejection.lifted"),
        *("job.cancelled", "job.cancelled", "report.passed", "publication.awaiting_approval"),
        *("version.approved", "alias.published"),
    ]


def test_a_form_sent_by_several_threads_at_once_has_one_effect(inproc, samples):
    team = Team(inproc, samples)
    team.release(3)
    web = WebClient(inproc.app, inproc.token("alice", "writer"))
    rollback, check = web.get(f"{PRODUCTION}/rollback"), web.get(f"{VERSIONS}/1")
    start = Barrier(4)

    def send(page, label):
        start.wait()
        return web.click(page, label)

    with ThreadPoolExecutor(4) as pool:
        rolled = list(pool.map(send, [rollback] * 4, ["Roll back to v2"] * 4))
        checks = list(pool.map(send, [check] * 4, ["Check again"] * 4))

    assert {(page.status, page.path) for page in rolled} == {(200, "/models/m")}
    assert team.aliases() == {"production": 2}
    assert len({page.path for page in checks}) == 1


def test_a_form_comes_back_when_a_colleague_has_changed_what_it_showed(
    inproc, inproc_url, samples, open_tab
):
    team = Team(inproc, samples)
    team.release(5)
    alice, bob = sign_in(inproc, inproc_url, open_tab, "alice", "bob")

    def withdraw(tab, number, reason):
        tab.page.goto(f"{VERSIONS}/{number}/withdraw")
        tab.page.get_by_label("Reason").fill(reason)

    alice.page.goto(f"{PRODUCTION}/rollback")
    withdraw(bob, 4, "Wrong labels")
    click(bob, "Withdraw")
    assert "would now return to version 3" in refused(alice, "Roll back to v4")
    assert team.aliases() == {"production": 5}

    bob.page.goto(f"{PRODUCTION}/rollback")
    click(alice, "Roll back to v3")
    assert "serves version 3 now" in refused(bob, "Roll back to v3")
    expect(bob.page.locator("main button")).to_have_count(0)

    withdraw(alice, 3, "Leaks data")
    expect(alice.page.locator("main")).to_contain_text("A rollback returns it to v2.")
    team.reviewer.reject("m", 2)
    assert "would now return to version 1" in refused(alice, "Withdraw and roll back")
    expect(alice.page.get_by_label("Reason")).to_have_value("Leaks data")
    withdraw(bob, 3, "Too slow")
    click(alice, "Withdraw and roll back")
    click(bob, "Withdraw and roll back")
    expect(bob.page.get_by_role("status")).to_contain_text("was already withdrawn")
    events = team.admin.events("m", kind="version.withdrawn")[:2]
    reasons = {event.actor: event.details["reason"] for event in events}
    assert reasons == {"alice": "Leaks data", "bob": "Too slow"}
    assert team.aliases() == {"production": 1}

    team.reviewer.set_policy("m", {"tolerances": {"*": {"min_cosine": 0.99}}})
    alice.page.goto(f"{VERSIONS}/5/publish")
    alice.page.get_by_label("New alias").fill("canary")
    team.release(alias="canary")
    assert "canary serves version 6 now" in refused(alice, "Check, then publish")
    assert team.aliases() == {"production": 1, "canary": 6}


@on_one_database
def test_two_approvers_each_know_whether_their_click_publishes(
    inproc, inproc_url, samples, open_tab
):
    team = Team(inproc, samples)
    team.reviewer.set_policy("m", {"approvals": {"production": 2}})
    job = team.push(publish="production")
    alice, bob = sign_in(inproc, inproc_url, open_tab, "alice", "bob")
    watcher = alice.context.new_page()
    watcher.goto(f"/jobs/{job.id}")
    for tab in (alice, bob):
        tab.page.goto(f"{VERSIONS}/1/review")
        expect(tab.page.locator("main")).to_contain_text("does not publish it yet")

    bob.page.get_by_label("Comment").fill("The slices look right")
    bob.page.get_by_role("button", name="Approve").click()
    expect(bob.page.get_by_role("status")).to_have_text("You approved version 1.")
    assert "would now publish version 1 at production" in refused(alice, "Approve")

    assert team.aliases() == {}
    for words in ("1 of 2 approvals", "The slices look right", "Your approval publishes v1"):
        expect(alice.page.locator("main")).to_contain_text(words)
    alice.page.get_by_role("button", name="Approve and publish").click()
    expect(watcher.get_by_role("heading", name="Published at production")).to_be_visible()
    assert team.aliases() == {"production": 1}


@on_one_database
def test_the_publish_form_offers_what_fits_the_chosen_alias(inproc, inproc_url, samples, open_tab):
    team = Team(inproc, samples)
    team.release(alias="staging")
    team.reviewer.set_policy("m", APPROVALS)
    team.pipeline.edit("m", 1, rename={"x": "features"})
    [alice] = sign_in(inproc, inproc_url, open_tab, "alice")
    page = alice.page
    page.goto(f"{VERSIONS}/2/publish")

    def offered():
        buttons = page.locator("main button:visible").all_inner_texts()
        return buttons, page.get_by_label("Allow breaking changes").is_visible()

    page.get_by_label("New alias").fill("canary")
    assert offered() == (["Publish"], False)
    page.get_by_label("staging").check()
    assert offered() == (["Publish"], True)
    assert "choose “Allow breaking changes”" in refused(alice, "Publish")
    page.get_by_label("production").check()
    assert offered() == (["Check, then publish"], False)
    page.get_by_role("button", name="Check, then publish").click()
    expect(page.locator("main")).to_contain_text("Publish at production")
