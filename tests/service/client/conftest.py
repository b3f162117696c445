import pytest


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    for module in ("connection", "downloading", "uploading"):
        monkeypatch.setattr(f"onnxgate.client.{module}.RETRY_PAUSES", (0.01,) * 4)
