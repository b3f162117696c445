"""Explaining a difference, the pages on a phone, and the API reference, in Chromium."""

import pytest

from tests.service.web.web_client import publish_versions

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect


def test_explain_draws_the_error_and_names_the_node_where_it_enters(
    inproc, inproc_url, samples, open_tab
):
    client = inproc.client("pipeline", "writer")
    body = "{ a = Tanh(x) [dense] b = MatMul(a, weight) c = Neg(b) y = Abs(c) }"
    for scale in (1, 1.5):
        model = samples.model(scale, body=body)
        client.push("m", model, goldens=samples.goldens, publish="production")
    page = open_tab(inproc_url).sign_in(inproc.token("reviewer", "approver"))
    page.goto("/models/m/versions/2")

    # As a double click does: the first request is sent, and its answer is never shown.
    form = page.locator("form", has_text="Explain")
    assert form.locator("option").all_inner_texts() == ["Against v1, its control"]
    form.evaluate("f => fetch(f.action, {method: 'POST', body: new FormData(f)}).then(() => 0)")
    page.get_by_role("button", name="Explain").click()
    expect(page.get_by_role("heading", name="Queued")).to_be_visible()
    assert len(client.jobs(state="queued")) == 1
    inproc.work()

    expect(page.get_by_role("heading", name="Where v2 differs from v1")).to_be_visible()
    suspect = page.locator(".suspects li")
    expect(suspect).to_contain_text("MatMul dense b Error of 0.5 here")
    mark, chart = (page.locator(f".network {part}").bounding_box() for part in ("circle", "> svg"))
    assert (mark["x"] + mark["width"] / 2 - chart["x"]) / chart["width"] == pytest.approx(
        1 / 3, 0.1
    )
    page.goto("/models/m/versions/2")
    expect(page.get_by_role("link", name="Open the explanation")).to_be_visible()


def test_a_phone_shows_each_ports_role_and_type(inproc, inproc_url, samples, open_tab):
    publish_versions(inproc.client(), samples, 1)
    page = open_tab(inproc_url, viewport={"width": 360, "height": 740}).page

    page.goto("/models/m/versions/1")

    shown = page.get_by_role("region", name="Interface").inner_text().split()
    assert " ".join(shown) == "Input x float32 [N, 3] Output y float32 [N, 3]"


def test_the_api_reference_uploads_with_optional_files_left_empty(
    inproc, inproc_url, samples, open_tab
):
    page = open_tab(inproc_url).page
    page.goto("/docs")
    route = page.locator(".opblock-post", has=page.locator('[data-path$="{model}/versions"]'))
    route.locator(".opblock-summary-control").click()
    expect(route).to_contain_text("Needs at least the role writer.")
    expect(route).to_contain_text("The token's role is too low")

    route.get_by_role("button", name="Try it out").click()
    route.get_by_placeholder("model", exact=True).fill("m")
    route.get_by_label("Request content type").select_option("multipart/form-data")
    route.locator('[data-property-name="file"] [type=file]').set_input_files(samples.model())
    with page.expect_response("**/models/m/versions*") as answer:
        route.get_by_role("button", name="Execute").click()

    assert answer.value.status == 202, answer.value.text()
    page.get_by_role("link", name="Back to onnxgate").click()
    expect(page.get_by_role("heading", name="Models", level=1)).to_be_visible()
