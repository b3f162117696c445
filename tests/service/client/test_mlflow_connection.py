"""`import-mlflow` behind TLS, workspaces, rate limits and proxies."""

import ssl
from contextlib import closing

import pytest
import trustme

from onnxgate.client import retries
from onnxgate.client.mlflow_import import import_mlflow
from onnxgate.client.mlflow_source import MlflowSource
from tests.support.receivers import Receiver
from tests.support.refusals import refusal

MODELS = {"registered_models": [{"name": "m"}]}
VERSIONS = {"model_versions": [{"name": "m", "version": "1"}]}
MLMODEL = b"flavors: {onnx: {data: model.onnx}}"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    monkeypatch.setattr(retries, "time", type("Clock", (), {"sleep": (slept := []).append}))
    return slept


def run_import(inproc, *replies):
    with closing(Receiver(*replies)) as server:
        [entry] = import_mlflow(inproc.client(), server.url, names={}, goldens={})
    return entry, server.requests


def model_names(url):
    with closing(MlflowSource(url)) as source:
        return [model.name for model in source.models()]


def test_each_workspace_is_a_source_of_its_own(inproc, samples, monkeypatch):
    replies = (MODELS, VERSIONS, MLMODEL, samples.model().read_bytes())
    monkeypatch.setenv("MLFLOW_WORKSPACE", "vision")
    entry, requests = run_import(inproc, *replies)
    assert entry.outcome == "imported"
    assert {request.headers["X-MLFLOW-WORKSPACE"] for request in requests} == {"vision"}
    assert run_import(inproc, *replies)[0].outcome == "present"

    monkeypatch.setenv("MLFLOW_WORKSPACE", "speech")
    assert "was not imported from this model" in run_import(inproc, *replies)[0].detail


def test_a_rate_limit_is_waited_out(pauses):
    def limited(request):
        request.answer(429, **{"Retry-After": 30})

    with closing(Receiver(limited, *[429] * 6, 503, MODELS)) as server:
        assert model_names(server.url) == ["m"]
    assert (len(pauses), 30 <= pauses[0] <= 45) == (8, True)


@pytest.mark.parametrize(
    "body",
    [
        b"<h1>Not Found</h1>",
        b'{"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "Model Version not found"}',
    ],
)
def test_a_404_that_is_not_about_the_file_is_a_failure(inproc, body):
    entry, _ = run_import(inproc, MODELS, VERSIONS, lambda request: request.answer(404, body))
    assert (entry.outcome, body.decode() in entry.detail) == ("failed", True)


@pytest.mark.slow
def test_the_tls_variables_work_as_in_mlflows_client(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("me").private_key_and_cert_chain_pem.write_to_path(me := tmp_path / "me")

    def read(**variables):
        with monkeypatch.context() as patch, closing(Receiver(MODELS, tls=tls)) as server:
            for name, value in variables.items():
                patch.setenv(f"MLFLOW_TRACKING_{name}", str(value))
            return model_names(server.url.replace("http", "https"))

    assert "CERTIFICATE_VERIFY_FAILED" in refusal(read).detail
    assert read(SERVER_CERT_PATH=ca) == read(INSECURE_TLS=True) == ["m"]
    tls.verify_mode = ssl.CERT_REQUIRED
    assert refusal(read, SERVER_CERT_PATH=ca).code == "mlflow_unreachable"
    assert read(SERVER_CERT_PATH=ca, CLIENT_CERT_PATH=me) == ["m"]
    for wrong in (
        {"SERVER_CERT_PATH": tmp_path / "absent"},
        {"SERVER_CERT_PATH": ca, "INSECURE_TLS": 1},
        {"AWS_SIGV4": "true"},
    ):
        assert refusal(read, **wrong).code == "invalid_setting"
