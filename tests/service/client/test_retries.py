import io
from types import SimpleNamespace

import httpx
import pytest

from onnxgate.client import retries
from onnxgate.client.connection import raise_for_problem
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


def test_a_busy_server_is_tried_again_when_it_asks_until_the_patience_ends(pauses):
    def refuse():
        request = httpx.Request("GET", "http://127.0.0.1")
        raise_for_problem(httpx.Response(503, headers={"Retry-After": "20"}, request=request))

    with pytest.raises(Unavailable):
        retries.with_retries(refuse, before_retry=pytest.fail)
    assert all(20 <= pause <= 30 for pause in pauses)
    assert 570 <= sum(pauses) <= 600


def test_progress_resets_the_count_and_needs_no_pause(pauses):
    output, blocks = io.BytesIO(), [b"", b"", b"data", b"", b"", b""]

    def receive():
        output.write(blocks.pop(0))
        raise Unavailable("code", "detail")

    with pytest.raises(Unavailable):
        retries.with_retries(receive, position=output.tell)
    assert (pauses, blocks) == ([1, 2, 1, 2], [])
