import os
from contextlib import closing
from uuid import uuid4

import pytest

# Before anything imports these libraries, and inherited by every process that a test starts.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    DO_NOT_TRACK="1",
    AWS_EC2_METADATA_DISABLED="true",
)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start many interpreters
for variable in [name for name in os.environ if name.startswith("ONNXGATE_")]:
    if not variable.startswith("ONNXGATE_TEST_"):
        del os.environ[variable]  # a developer's own registry must stay out of reach

from onnxgate.settings import Settings  # noqa: E402
from onnxgate_workers.sandbox import Sandbox  # noqa: E402
from tests.support.desk import Desk  # noqa: E402
from tests.support.models import Samples  # noqa: E402
from tests.support.servers import Postgres, Redis, Server  # noqa: E402


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips_in_ci((yield))


def _without_skips_in_ci(report):
    if report.skipped and os.environ.get("ONNXGATE_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip. {report.longrepr[-1]}"
    return report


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
def desk(tmp_path_factory, sandbox):
    with Desk(tmp_path_factory.mktemp("desk"), sandbox) as desk:
        yield desk


@pytest.fixture(params=["sqlite", "postgresql"])
def either_desk(request, tmp_path_factory, sandbox):
    """A desk on each database."""
    on_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    with Desk(tmp_path_factory.mktemp("desk"), sandbox, database_url=url) as desk:
        yield desk
