"""The fixtures that more than one folder of tests uses."""

import itertools
from contextlib import closing
from uuid import uuid4

import onnx
import pytest

from onnxgate.settings import Settings
from onnxgate_workers.sandbox import Sandbox
from tests.support.cases import parse
from tests.support.faulty_proxy import FaultyProxy
from tests.support.in_process import InProcessRegistry
from tests.support.models import Samples
from tests.support.peers import Peer
from tests.support.receivers import Receiver
from tests.support.seaweed import Relay, Seaweed, aws_settings
from tests.support.servers import Postgres, Redis, Server
from tests.support.team import Team


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One `onnxgate serve` without tokens, shared by all tests."""
    with Server(tmp_path_factory.mktemp("server"), "--processes", 1) as server:
        yield server


@pytest.fixture(scope="session")
def client(server):
    with server.client() as client:
        yield client


@pytest.fixture(scope="session")
def cli(server):
    return server.cli


@pytest.fixture
def name():
    """A model name that no other test uses."""
    return f"model-{uuid4().hex[:12]}"


@pytest.fixture
def samples(tmp_path_factory):
    return Samples(tmp_path_factory.mktemp("samples"))


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as redis:
        yield redis


@pytest.fixture(scope="session")
def sandbox():
    with closing(Sandbox(Settings())) as sandbox:
        yield sandbox


@pytest.fixture
def inproc(tmp_path_factory, sandbox):
    with InProcessRegistry(tmp_path_factory.mktemp("inproc"), sandbox) as inproc:
        yield inproc


@pytest.fixture(params=["sqlite", "postgresql"])
def inproc_each_db(request, tmp_path_factory, sandbox):
    """An in-process registry on each database."""
    on_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    with InProcessRegistry(tmp_path_factory.mktemp("inproc"), sandbox, database_url=url) as inproc:
        yield inproc


@pytest.fixture
def team(inproc, samples):
    return Team(inproc, samples)


@pytest.fixture
def receiver():
    started = []

    def start(*replies, **options):
        started.append(Receiver(*replies, **options))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def saved(tmp_path):
    """Write a model, or a graph in ONNX's text syntax, to a new file."""
    numbers = itertools.count()

    def save(model, **options):
        path = tmp_path / f"model_{next(numbers)}.onnx"
        onnx.save(parse(model, **options) if isinstance(model, str) else model, path)
        return path

    return save


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """The client's cache, so that no test reads or fills the developer's own."""
    folder = tmp_path_factory.getbasetemp() / f"cache-{uuid4().hex}"
    monkeypatch.setenv("ONNXGATE_CLIENT_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def peer(tmp_path_factory):
    with closing(Peer(tmp_path_factory.mktemp("peer"))) as peer:
        yield peer


@pytest.fixture
def proxy(server):
    with closing(FaultyProxy(server.url)) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    with Seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.fixture
def relay(seaweed, monkeypatch):
    """The route to S3 for this test's process, and for those that it starts."""
    with Relay(seaweed.port) as relay:
        for variable, value in aws_settings(relay.port).items():
            monkeypatch.setenv(variable, value)
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        yield relay
