"""Two versions side by side."""

import pytest

from tests.service.web.web_client import publish_versions

pytestmark = pytest.mark.slow


def test_compare_takes_versions_as_the_pages_write_them(inproc, samples, web):
    client = inproc.client("pipeline", "writer")
    publish_versions(client, samples, 3)

    def compared(old, new):
        return web.get("/models/m/compare", params={"old": old, "new": new})

    assert "m: v1 and v2" in compared("v1", " V2 ").text
    client.publish("m", 3, "v2")
    assert "m: v1 and v3" in compared("v1", "v2").text  # an alias of that name comes first

    missing = compared("v9", "production")
    assert missing.status == 404 and "Version 9 of m does not exist." in missing.text
    assert 'value="v9"' in missing.response.text and "/models/m" in missing.links


def test_the_summary_and_the_headings_count_alike(inproc, samples, web):
    client = inproc.client("pipeline", "writer")
    for body in ("t = Elu(x) y = Sub(t, x)", "t = Selu(x) y = Sub(x, t)"):
        client.push("m", samples.model(body=f"{{ {body} }}"), goldens=samples.goldens)

    text = web.get("/models/m/compare").text

    assert "1 node removed, 1 node added, 1 node changed" in text
    assert "Nodes 1 removed, 1 added, 1 changed" in text
    assert text.count("Changed y input") == 2
