from contextlib import closing

import pytest

from tests.serving.line import Line
from tests.serving.peers import Peer


@pytest.fixture(scope="session")
def peer(tmp_path_factory):
    with closing(Peer(tmp_path_factory.mktemp("peer"))) as peer:
        yield peer


@pytest.fixture
def line(server):
    with closing(Line(server.url)) as line:
        yield line


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ONNXGATE_CLIENT_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    for module in ("connection", "downloading", "uploading"):
        monkeypatch.setattr(f"onnxgate.client.{module}.RETRY_PAUSES", (0.01,) * 4)
