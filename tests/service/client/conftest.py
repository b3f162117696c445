import pytest

from onnxgate import Client
from onnxgate.client import retries
from tests.support.models import Samples
from tests.support.serving import contents, heavy, publish


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "RETRY_PAUSES", (0.01,) * 4)


@pytest.fixture(scope="session")
def version_files(client, tmp_path_factory):
    """Versions of `transfers`: 1 and 2 differ in both files, and 3 shares the data of 2."""
    folder = tmp_path_factory.mktemp("version_files")
    samples = Samples(folder)
    files = {
        number: heavy(folder, seed, external="weights.bin", note=str(number))
        for number, seed in {1: 1, 2: 2, 3: 2}.items()
    }
    for file in files.values():
        publish(client, "transfers", file, samples)
    return {number: contents(file.parent) for number, file in files.items()}


@pytest.fixture
def proxied(proxy):
    """A client whose requests go through a proxy that can cut them."""
    with Client(proxy.url) as client:
        client.part_bytes = 2**19
        yield client
