import io
from types import SimpleNamespace

import pytest

from onnxgate.client import retries
from onnxgate.domain.errors import NotFound, Unavailable


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(retries, "RETRY_PAUSES", (1, 2))
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=slept.append))
    return slept


@pytest.mark.parametrize(("error", "expected"), [(Unavailable, [1, 2]), (NotFound, [])])
def test_only_a_temporary_error_is_retried(pauses, error, expected):
    def fail():
        raise error("code", "detail")

    with pytest.raises(error):
        retries.with_retries(fail)
    assert pauses == expected


def test_progress_resets_the_count_and_needs_no_pause(pauses):
    output, blocks = io.BytesIO(), [b"", b"", b"data", b"", b"", b""]

    def receive():
        output.write(blocks.pop(0))
        raise Unavailable("code", "detail")

    with pytest.raises(Unavailable):
        retries.with_retries(receive, position=output.tell)
    assert (pauses, blocks) == ([1, 2, 1, 2], [])
