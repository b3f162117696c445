"""Errors as pages."""

from tests.service.web.web_client import WebClient


def test_errors_are_pages_except_under_the_api(inproc):
    web = WebClient(inproc.app)
    expected = {"/nowhere": 404, "/models/none": 404, "/sign-out": 405, "/jobs?state=odd": 422}
    for path, status in (expected | {"/netron/": 400, "/netron/server.py": 404}).items():
        answer = web.http.get(path)
        assert (answer.status_code, answer.headers["Content-Type"][:9]) == (status, "text/html")
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    assert web.http.get("/api/v1/nowhere").json()["code"] == "not_found"
    assert not {"/", "/jobs", "/sign-in"} & set(web.http.get("/openapi.json").json()["paths"])
    assert "onnxgate push my-model" in web.get("/").text
