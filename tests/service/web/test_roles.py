"""The pages offer a person only what their role can do."""

import pytest

from tests.service.web.web_client import WebClient
from tests.support.team import APPROVALS
from tests.support.whole_models import export

pytestmark = pytest.mark.slow


def test_no_link_or_button_leads_to_a_refusal_for_the_role(team, inproc, samples):
    assert (
        "Push your first model" in WebClient(inproc.app, inproc.token("w", "writer")).get("/").text
    )
    webs = {
        role: WebClient(inproc.app, inproc.token(role, role)) for role in ("consumer", "reader")
    }
    assert ["Push your" in web.get("/").text for web in webs.values()] == [False, False]
    folder = export(samples, {"model.onnx": 1, "vocab.txt": "hello"})
    team.push(folder, all_files=True, publish="production", tags={"commit": "abc"})
    team.reviewer.set_policy("m", APPROVALS)
    team.push(publish="production", allow_breaking=True, description="Not for consumers")
    team.pipeline.push("draft", samples.model(), goldens=samples.goldens)

    seen = {role: web.crawl() for role, web in webs.items()}

    for pages in seen.values():
        assert {path: page.status for path, page in pages.items() if page.status != 200} == {}
        assert {label for page in pages.values() for label in page.buttons} == {"Sign out"}
    for form in ("publish", "withdraw", "rename", "check"):
        assert webs["reader"].get(f"/models/m/versions/1/{form}").status == 403
    assert "/models/m/versions/2/review" in seen["reader"]
    everything = " ".join(page.text for page in seen["consumer"].values())
    assert "onnxgate pull m:1" in everything and "hello" in everything
    assert "Not for consumers" not in everything and "draft" not in everything
    hidden = ("/jobs", "/models/draft", "/models/m/versions/2", "/models/m/versions/1/review")
    assert [webs["consumer"].get(path).status for path in hidden] == [403, 404, 404, 403]
    assert webs["consumer"].http.get("/models/m/versions/1/files/vocab.txt").text == "hello"
    assert webs["consumer"].click("/", "Sign out").path == "/sign-in"
