"""Errors are `application/problem+json`."""

import pytest


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("GET", "/nowhere", None, 404, "/api/v1/nowhere"),
        ("DELETE", "/models", None, 405, "DELETE"),
        ("GET", "/models/absent", None, 404, "no model `absent`"),
        ("GET", "/models?limit=0", None, 422, "`limit`"),
        ("GET", "/models/a%00b", None, 400, "NUL"),
        ("POST", "/models/m/versions?publsh=production", b"x", 422, "`publsh`: unknown key"),
        ("POST", "/models/a b/versions", b"x", 422, "cannot name a model"),
        ("POST", "/models/m/versions/1/edits", b'{"steps": [{"op": "melt"}]}', 422, "melt"),
        ("PUT", "/models/m/policy", b"# to be written", 422, "empty"),
        ("PUT", "/models/m/aliases/production", b'{"version": ', 400, "Cannot read"),
    ],
)
def test_an_error_is_a_problem_that_names_its_cause(method, path, body, status, words, inproc):
    answer = inproc.http().request(method, path, content=body)

    assert (answer.status_code, answer.headers["Content-Type"]) == (
        status,
        "application/problem+json",
    )
    assert words in answer.json()["detail"]
