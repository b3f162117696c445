import pytest


@pytest.fixture
def desk(inproc):
    """The name by which these tests, which stay as released, ask for the fixture."""
    return inproc
