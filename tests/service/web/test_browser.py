"""The pages in Chromium. Any console error, or request to another host, fails a test."""

import re

import numpy as np
import onnx
import pytest

from tests.service.web.web_client import publish_versions
from tests.support.real_models import REAL_MODELS, build_large_model

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

MARKUP = """<img src=x onerror="alert(1)">'</textarea></title>输入"""


def click(page, role, name):
    page.get_by_role(role, name=name).first.click()


def test_a_reviewer_browses_compares_approves_publishes_and_rolls_back(
    inproc, inproc_url, samples, open_tab
):
    client = inproc.client("pipeline", "approver")
    publish_versions(client, samples, 1)
    client.set_policy("m", {"approvals": {"production": 1}})
    client.push("m", samples.model(scale=1.0001), publish="production")
    page = open_tab(inproc_url).sign_in(inproc.token("reviewer", "approver"))

    click(page, "link", "Approvals 1")
    click(page, "link", "Review")
    click(page, "link", "Compare with v1")
    expect(page.locator(".banner")).to_contain_text("1 weight changed")
    page.go_back()
    click(page, "button", "Approve and publish")
    expect(page.get_by_role("status")).to_contain_text("production now serves version 2.")
    assert client.resolve("m", "production").version == 2

    page.get_by_role("link", name="Publish", exact=True).click()
    page.wait_for_url("**/publish")  # until its script has run, typing chooses no radio button
    page.get_by_label("New alias").fill("staging")
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="Aliases")).to_contain_text("Approved by reviewer")
    assert client.resolve("m", "staging").version == 2

    click(page, "link", "Roll back production")
    page.get_by_role("button", name="Roll back to v1").press("Enter")
    expect(page.get_by_role("heading", name="production serves v1")).to_be_visible()
    assert client.resolve("m", "production").version == 1


def test_markup_and_chinese_stay_text_and_fit_a_phone(inproc, inproc_url, samples, open_tab):
    name, fields = "文字识别", {"description": MARKUP, "tags": {MARKUP: MARKUP}}
    client = inproc.client(MARKUP, "writer")
    for scale in (1, 2):
        onnx.helper.set_model_props(model := onnx.load(samples.model(scale)), {MARKUP: MARKUP})
        model.producer_name = model.graph.node[0].name = MARKUP
        client.push(name, samples.save(model), goldens=samples.goldens, publish="生产", **fields)
    client.update_model(name, **fields)
    client.update_version(name, 1, metrics={MARKUP: 1})
    tab = open_tab(inproc_url, viewport={"width": 360, "height": 740}, color_scheme="dark")
    page = tab.sign_in(inproc.token("reviewer", "approver"))

    page.goto(f"/models/{name}/versions/2/rename")
    page.get_by_label("Output").fill(MARKUP)
    click(page, "button", "Rename")
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    inproc.work()
    expect(page.get_by_role("heading", name="Version 3 failed")).to_be_visible()
    assert client.version(name, 3).outputs[0].name == MARKUP
    client.withdraw(name, 2, MARKUP)

    views = ["", "/aliases/生产", "/compare?old=1", "/versions/2", "/versions/3"]
    views += ["/versions/3/review", "/versions/3/publish", "/versions/2/withdraw"]
    for path in ["/", "/jobs", "/audit", *(f"/models/{name}{view}" for view in views)]:
        page.goto(path)
        found = page.evaluate(
            """text => [document.querySelector("main").textContent.includes(text),
                document.querySelectorAll("main img").length,
                document.documentElement.scrollWidth]""",
            MARKUP,
        )
        assert found == [True, 0, 360], path


def open_graph(tab, name):
    tab.page.goto(f"/models/{name}/versions/1")
    click(tab.page, "link", "Graph")
    netron = tab.page.frame_locator("iframe")
    expect(netron.locator("body")).to_have_class("default")
    return netron


def look_at_the_largest_weight(netron, path):
    shape = max((tensor.dims for tensor in onnx.load(path).graph.initializer), key=np.prod)
    label = "\N{MULTIPLICATION SIGN}".join(map(str, shape))
    netron.locator(".node-argument", has_text=label).first.click()
    netron.locator("#sidebar").get_by_text("+", exact=True).first.click()
    expect(netron.locator("#sidebar")).to_contain_text("Tensor data is empty.")
    netron.locator("#sidebar-closebutton").click()


def test_netron_draws_a_real_model_without_its_weights(server, client, name, open_tab):
    path = REAL_MODELS["magika"].path()
    client.push(name, path)
    tab = open_tab(server.url)

    netron = open_graph(tab, name)

    expect(netron.locator(".node-item-type")).to_have_count(len(onnx.load(path).graph.node))
    look_at_the_largest_weight(netron, path)
    [outline] = [url for url in tab.requests if "/outlines/" in url]
    assert len(tab.context.request.get(outline).body()) < path.stat().st_size / 20


def test_netron_asks_for_no_external_data(server, client, name, open_tab, tmp_path):
    path = build_large_model(tmp_path / "model.onnx", layers=2, width=64)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin")
    np.savez(tmp_path / "case.npz", x=np.ones((1, 64), np.float32))
    client.push(name, path, goldens=tmp_path / "case.npz")
    assert len(client.version(name, 1).files) == 2
    tab = open_tab(server.url)

    look_at_the_largest_weight(open_graph(tab, name), path)

    assert len([url for url in tab.requests if "/outlines/" in url]) == 1


def test_the_api_reference_draws_its_routes(server, open_tab):
    page = open_tab(server.url).page
    page.goto("/")
    page.get_by_role("link", name="API", exact=True).click()
    expect(page.locator(".opblock", has_text=re.compile("rollback")).first).to_be_visible()
