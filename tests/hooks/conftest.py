import pytest

from tests.hooks.receivers import SETTINGS, Receiver
from tests.support.desk import Desk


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
def desk(request, tmp_path_factory, sandbox):
    """A desk that may send to loopback, and that retries at once."""
    on_postgres = getattr(request, "param", None) == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    with Desk(tmp_path_factory.mktemp("desk"), sandbox, database_url=url, **SETTINGS) as desk:
        yield desk
