"""The search box finds models by their words, and versions by their tags and digests."""

import hashlib
import unicodedata

import pytest

from tests.service.web.web_client import WebClient

pytestmark = pytest.mark.slow


def test_search_ignores_case_and_spaces_and_finds_tags_and_digests(inproc_each_db, samples):
    client, file = inproc_each_db.client("pipeline", "writer"), samples.model()
    for name in ("Zebra", "apple", "Übersetzer", "Apple"):
        client.push(name, file, wait=False)
    client.push("apple", samples.model(), tags={"commit": "c0ffee12"})
    client.update_model("Zebra", description="100% GRÖSSE")
    web = WebClient(inproc_each_db.app, inproc_each_db.token("reader", "reader"))

    def found(text):
        page = web.get("/", params={"q": text}).response.text
        return [each.partition(">")[2].partition("<")[0] for each in page.split('"name" href')[1:]]

    ordered = ["Apple", "apple", "Übersetzer", "Zebra"]
    assert found("") == ordered
    assert [model.name for model in client.models()] == ordered
    for place, name in enumerate(ordered[:-1]):
        [after] = client.http.get("/models", params={"limit": 1, "cursor": name}).json()["items"]
        assert after["name"] == ordered[place + 1]
    for text in ("übersetzer", "ÜBER ", unicodedata.normalize("NFD", " über")):
        assert found(text) == ["Übersetzer"]
    assert found("größe") == found("%") == ["Zebra"]
    for text in ("commit=c0ffee12", "c0ffee12 ", "commit"):
        assert found(text) == ["apple v2"]
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    assert found(digest[:12]) == found(f"sha256:{digest}")
    assert sorted(found(digest)) == sorted(f"{name} v1" for name in ordered)
    assert found("commit=other") == []
    [tag] = [link for link in web.get("/models/apple/versions/2").links if "?q=" in link]
    assert "apple v2" in web.get(tag).text
