import json
import sys

import pytest

from onnxgate.cli import options
from onnxgate.cli.main import main
from onnxgate.domain.errors import NotFound


@pytest.mark.parametrize(
    ("error", "status", "code", "detail"),
    [
        (NotFound("model_not_found", "No such model."), 3, "model_not_found", "No such model."),
        (PermissionError(13, "Permission denied", "out"), 3, "os_error", "Permission denied: out"),
        (KeyError("a bug"), 3, "internal_error", "KeyError: 'a bug'"),
        (ModuleNotFoundError("x", name="yaml"), 3, "internal_error", "ModuleNotFoundError: x"),
        (None, 2, "wrong_usage", "--limit"),
    ],
)
def test_every_failure_is_json_if_json_was_asked_for(
    monkeypatch, capsys, error, status, code, detail
):
    def open_client():
        raise error

    monkeypatch.setattr(options, "open_client", open_client)
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    limit = "1" if error else "none"
    monkeypatch.setattr(sys, "argv", ["onnxgate", "history", "m", "--limit", limit, "--json"])

    with pytest.raises(SystemExit) as ending:
        main()

    printed = capsys.readouterr()
    answer = json.loads(printed.out)
    assert (ending.value.code, answer["code"], answer["reasons"]) == (status, code, [])
    assert detail in answer["detail"] and detail in printed.err
