import hashlib

import pytest

from onnxgate import Problem
from tests.support.models import network

ODD_KEY = 'a."b"[0] %_\\ 名'


def names(versions):
    return [f"{version.model}:{version.version}" for version in versions]


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.slow
def test_versions_are_found_across_models_within_the_tokens_scope(inproc_each_db, samples):
    client = inproc_each_db.client("root", "admin")
    shared, split = samples.model(), network(samples, save_as_external_data=True, location="data")
    client.push("ocr", shared, tags={"commit": "abc", "query": "x=1"})
    client.push("ocr", samples.model(), tags={"commit": "abcd", ODD_KEY: ODD_KEY})
    client.push("ocr", samples.model(), tags={"commit": "abc"})
    client.delete_version("ocr", 3)
    client.push("asr", shared, tags={"commit": "abc", "note": '"commit":"abcd"'})
    client.push("big", split)

    for digest in (f"sha256:{sha256(shared)}", sha256(shared).upper(), sha256(shared)[:8]):
        assert names(client.find(digest=digest)) == ["asr:1", "ocr:1"]
    assert names(client.find(digest=sha256(split))) == []
    assert names(client.find(file_digest=sha256(split.with_name("data")))) == ["big:1"]
    assert names(client.find(tags={"commit": "abc"})) == ["asr:1", "ocr:1"]
    assert names(client.find(tags={"commit": "abcd"})) == ["ocr:2"]
    assert names(client.find(tags={"commit": None})) == ["asr:1", "ocr:2", "ocr:1"]
    assert names(client.find(tags={"commit": "abc", "query": "x=1"})) == ["ocr:1"]
    assert names(client.find(tags={ODD_KEY: ODD_KEY})) == ["ocr:2"]
    assert names(client.find(tags={"commit": "%"})) == []
    assert names(client.find(digest=sha256(shared), tags={"note": None})) == ["asr:1"]
    scoped = inproc_each_db.client("scoped", "reader", models="o*")
    assert names(scoped.find(digest=sha256(shared))) == ["ocr:1"]

    pages, query = [], {"limit": 1}
    while query.get("cursor", True):
        page = client.http.get("/versions", params=query).json()
        pages += [f"{item['model']}:{item['version']}" for item in page["items"]]
        query["cursor"] = page["next_cursor"]
    assert pages == ["big:1", "asr:1", "ocr:2", "ocr:1"]


def test_a_search_that_cannot_match_is_refused(inproc):
    for digest in ("abc", "%" * 8, "md5:" + "0" * 32, ""):
        with pytest.raises(Problem, match="digest"):
            inproc.client().find(digest=digest)
    assert inproc.http().get("/versions?cursor=7").json()["code"] == "invalid_cursor"
