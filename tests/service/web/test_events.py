"""The audit trail's page."""

import re
from datetime import UTC, datetime

import pytest
from sqlalchemy import insert, update

from onnxgate.store.tables.events import Event
from tests.service.web.web_client import WebClient


def add_events(inproc, *events):
    keys = ("kind", "actor", "created_at")
    same = {"model": "m", "details": {"revision": 1}}
    rows = [dict(zip(keys, event, strict=True)) | same for event in events]
    with inproc.registry.write() as session:
        session.execute(insert(Event), rows)


def day(number, hour=12):
    return datetime(2026, 3, number, hour, tzinfo=UTC)


def days_on(page):
    return [int(each) for each in re.findall(r"2026-03-(\d\d) ", page.text)]


def test_a_period_has_its_last_day_and_words_are_found_as_typed(inproc_each_db):
    web = WebClient(inproc_each_db.app, inproc_each_db.token("auditor", "reader"))
    add_events(
        inproc_each_db,
        ("version.approved", "alice", day(1, 23)),
        ("policy.changed", "bob", day(2, 0)),
        ("alias.published", "bob", day(3, 23)),
        ("alias.rolled_back", "carol", day(4, 0)),
    )

    def found(**query):
        return days_on(web.get("/audit", params=query))

    assert found(since="2026-03-02", until="2026-03-03") == [3, 2]
    assert found(until="2026-03-03T00:00") == [2, 1]
    assert found(until="9999-12-31") == [4, 3, 2, 1]
    assert found(kind="approved") == found(actor="alice ") == [1]
    assert found(kind="Policy") == [2]


def test_the_choices_hold_only_what_the_reader_may_see(inproc):
    inproc.client("secret-keeper", "admin").set_policy("hidden", {"approvals": {"production": 1}})
    add_events(inproc, ("version.approved", "alice", day(1)))
    web = WebClient(inproc.app, inproc.token("auditor", "reader", models="m"))

    page = web.get("/audit").response.text

    assert '<option value="alice">' in page and '<option value="m">' in page
    assert "secret-keeper" not in page and "hidden<" not in page


def test_a_policy_change_says_what_changed_also_if_a_release_recorded_it(inproc_each_db):
    admin = inproc_each_db.client("operator", "admin")
    for count in (1, 0):
        admin.set_policy("m", {"approvals": {"production": count}})
    web = WebClient(inproc_each_db.app, inproc_each_db.token("auditor", "reader"))
    assert "approvals.production 1 → 0" in web.get("/audit").text

    newest = admin.events(kind="policy")[0].id
    with inproc_each_db.registry.write() as session:
        session.execute(update(Event).where(Event.id == newest).values(details={"revision": 2}))

    assert "approvals.production 1 → 0" in web.get("/audit").text
    assert "approvals.production 1 → 0" in web.get("/models/m").text


def test_each_page_of_a_long_list_leads_back_to_the_newer_one(inproc, web):
    add_events(inproc, *(("version.approved", "bob", day(1 + n // 50)) for n in range(150)))

    def follow(page, relation):
        [url] = re.findall(f'rel="{relation}" href="([^"]+)"', page.response.text)
        return web.get(url.replace("&amp;", "&"))

    pages = [web.get("/audit?actor=bob")]
    for relation in ("next", "next", "prev", "prev"):
        pages.append(follow(pages[-1], relation))

    assert [set(days_on(page)) for page in pages] == [{3}, {2}, {1}, {2}, {3}]
    assert pages[-1].response.url.query == b"actor=bob"


@pytest.mark.slow
def test_the_filter_keeps_its_dates_and_offers_choices(inproc, inproc_url, open_tab):
    add_events(inproc, *(("version.approved", who, day(n)) for n in (1, 2, 3) for who in "ab"))
    page = open_tab(inproc_url).sign_in(inproc.token("auditor", "reader"))
    page.goto("/audit?since=2026-03-02T00:00")

    page.get_by_label("Last day").fill("2026-03-02")
    page.get_by_label("What").select_option(label="Version approved")
    for who in "ab":
        page.get_by_label("Who").select_option(who)
        page.get_by_role("button", name="Filter").click()
        page.wait_for_url(f"**/audit?*actor={who}*")
        assert page.locator("tbody time").all_inner_texts() == ["2026-03-02 12:00:00"]
