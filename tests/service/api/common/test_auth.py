"""A server without tokens answers only its own machine."""

import pytest


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8420", "Origin": "http://localhost:8420"}, 200),
        ({"Host": "[::1]:8420"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_an_open_server_refuses_foreign_hosts_and_origins(headers, status, inproc):
    assert inproc.http().get("/models", headers=headers).status_code == status
