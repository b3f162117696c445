"""One request, always to a loopback server of the test's own."""

import socket
import ssl
from contextlib import suppress
from ipaddress import ip_address

import pytest
import trustme

from onnxgate_workers.webhooks import transport

NAME = "hooks.example.test"


def post(url, allowed="127.0.0.1", seconds=60):
    return transport.post(url, {}, b"{}", allowed=allowed, seconds=seconds, wants_answer=True)


@pytest.fixture
def lookups(monkeypatch):
    """Every name resolves to loopback, with no DNS."""
    asked = []
    monkeypatch.setattr(
        transport, "resolve", lambda h: asked.append(h) or [ip_address("127.0.0.1")]
    )
    return asked


@pytest.mark.parametrize("allowed", ["", NAME, "10.0.0.0/8"])
def test_a_name_is_judged_by_the_address_that_it_resolves_to(allowed, receiver, lookups):
    server = receiver()
    reply = post(f"http://{NAME}:{server.server_port}", allowed)
    assert f"`{NAME}` (at 127.0.0.1) is not an allowed destination" in reply.error
    assert "ONNXGATE_ALLOWED_DESTINATIONS" in reply.error
    assert server.requests == []


def test_tls_goes_to_the_judged_address_and_is_verified_for_the_name(
    receiver, lookups, monkeypatch, tmp_path
):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(NAME).configure_cert(tls)
    server = receiver(b"hello", tls=tls)
    place = f"{NAME}:{server.server_port}"
    assert "certificate verify failed" in post(f"https://{place}").error

    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    assert "mismatch" in post(f"https://other.{place}").error
    lookups.clear()
    assert post(f"https://{place}/in?a=1").body == b"hello"

    [request] = server.requests
    assert (request.path, request.headers["Host"], lookups) == ("/in?a=1", place, [NAME])


def test_neither_a_redirect_nor_a_proxy_variable_is_followed(receiver, monkeypatch):
    elsewhere = receiver()
    server = receiver(lambda handler: handler.answer(307, Location=elsewhere.url))
    for variable in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(variable, elsewhere.url)
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)

    assert "307. Redirects are not followed" in post(server.url).error
    assert (len(server.requests), elsewhere.requests) == (1, [])


def test_an_answer_that_trickles_for_ever_is_cut_off(receiver):
    def trickle(handler):
        with suppress(OSError):
            handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while not handler.server.released.wait(0.01):
                handler.wfile.write(b" ")

    assert post(receiver(trickle).url, seconds=0.2).error == "It did not answer within 0.2 s."


def test_a_port_that_does_not_listen_is_reported():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "Connection refused" in post(f"http://127.0.0.1:{closed.getsockname()[1]}").error
