"""Paging, retries, ranges and errors, as HTTP clients expect them."""

import hashlib
import subprocess
import sys

import pytest

from tests.workers.jobs.test_blob_writer import network


def test_lists_are_paged_by_cursor(inproc_each_db, samples):
    client = inproc_each_db.client()
    for name in ("b", "模型", "a", "a", "a"):
        client.push(name, samples.model())

    def pages(path, key):
        page = {"next_cursor": ""}
        while page["next_cursor"] is not None:
            cursor = {"cursor": page["next_cursor"]} if page["next_cursor"] else {}
            page = client.http.get(path, params={"limit": 2} | cursor).json()
            yield [item[key] for item in page["items"]]

    assert list(pages("/models", "name")) == [["a", "b"], ["模型"]]
    assert list(pages("/models/a/versions", "version")) == [[3, 2], [1]]


def test_search_takes_its_text_literally(inproc_each_db, samples):
    client = inproc_each_db.client()
    for name in ("ocr", "asr"):
        client.push(name, samples.model())
    client.update_model("ocr", description="Reads 100% of Signs", tags={"team": "vision", "x": "y"})

    assert [[m.name for m in client.models(text)] for text in ("%", "signs", "_")] == [
        ["ocr"],
        ["ocr"],
        [],
    ]
    assert client.update_model("ocr", tags={"x": None}).tags == {"team": "vision"}


def test_an_idempotency_key_gives_the_same_job_for_the_same_request_only(inproc, samples):
    http, first, second = inproc.http(), samples.model().read_bytes(), samples.model().read_bytes()

    def upload(content):
        return http.post("/models/m/versions", content=content, headers={"Idempotency-Key": "k"})

    assert upload(first).json()["id"] == upload(first).json()["id"]
    assert upload(second).json()["code"] == "idempotency_key_reused"
    assert len(http.get("/jobs").json()["items"]) == 1
    assert len(list(inproc.registry.settings.data_dir.glob("incoming/*"))) == 1


def test_an_edited_version_downloads_in_ranges_on_one_connection(server, client, name, samples):
    client.push(name, network(samples), standardize=True)
    url = f"/models/{name}/versions/2/files/model.onnx"
    with server.http() as http:
        whole = http.get(url)
        data, etag = whole.content, whole.headers["ETag"]
        assert etag == f'"{hashlib.sha256(data).hexdigest()}"'

        for asked, part in [
            ("0-0", data[:1]),
            ("100-1500000", data[100:1_500_001]),
            ("-7", data[-7:]),
            ("-999999999", data),
            ("5000000-999999999", data[5_000_000:]),
        ]:
            answer = http.get(url, headers={"Range": f"bytes={asked}", "If-Range": etag})
            assert (answer.status_code, answer.content == part) == (206, True)
        assert http.get(url, headers={"Range": "bytes=0-0", "If-Range": '"old"'}).content == data
        assert http.get(url, headers={"Range": f"bytes={len(data)}-"}).status_code == 416
        assert http.get(url, headers={"If-None-Match": etag}).status_code == 304
        assert http.head(url).headers["Content-Length"] == str(len(data))
        assert http.get(url).content == data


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


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from onnxgate import Client", ["flask", "sqlalchemy", "celery", "onnx", "numpy"]),
        (
            "import onnxgate.server.serve, onnxgate.server.app, onnxgate.server.http",
            ["onnx", "onnxruntime", "numpy", "onnxgate_workers", "alembic"],
        ),
        ("import onnxgate.cli.main", ["pydantic", "httpx", "rich"]),
        ("import onnxgate_workers.worker.app", ["onnx", "onnxruntime", "torch", "alembic"]),
    ],
)
def test_each_process_loads_only_what_it_needs(statement, unwanted):
    code = f"import sys; {statement}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )

    assert set(unwanted) & set(loaded.stdout.split()) == set()
