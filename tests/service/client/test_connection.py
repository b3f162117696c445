"""The client's connection."""

import ssl

import pytest
import trustme

from onnxgate import Problem
from onnxgate.client.connection import Connection


def test_a_registry_at_an_https_address_needs_a_trusted_certificate(
    receiver, monkeypatch, tmp_path
):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    url = f"https://127.0.0.1:{receiver(b'hello', tls=tls).server_port}"
    with pytest.raises(Problem, match="certificate verify failed"):
        Connection(url, None, 10, None).send("POST", "/models")

    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    trusting = Connection(url, None, 10, None)
    assert trusting.send("POST", "/models").content == b"hello"
    trusting.close()
