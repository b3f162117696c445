import pytest


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    pytest.importorskip("boto3")
    from tests.operations.seaweed import Seaweed

    with Seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.fixture
def relay(seaweed, monkeypatch):
    """The way to S3 for this test's process, and for those that it starts."""
    from tests.operations.seaweed import Relay, aws_settings

    with Relay(seaweed.port) as relay:
        for variable, value in aws_settings(relay.port).items():
            monkeypatch.setenv(variable, value)
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        yield relay
