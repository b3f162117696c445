import pytest

from tests.support.in_process import InProcessRegistry
from tests.support.receivers import SETTINGS


@pytest.fixture
def inproc(request, tmp_path_factory, sandbox):
    """An in-process registry that may send to loopback, and that retries at once."""
    on_postgres = getattr(request, "param", None) == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    with InProcessRegistry(
        tmp_path_factory.mktemp("inproc"), sandbox, database_url=url, **SETTINGS
    ) as inproc:
        yield inproc
