"""Creating, using and revoking tokens."""

import json
import sqlite3

import pytest
from sqlalchemy import insert

from onnxgate.store.tables.auth import Token
from tests.support.refusals import refusal
from tests.support.servers import run_cli


def test_once_a_token_has_existed_the_server_never_reopens(inproc_each_db):
    anonymous, admin = inproc_each_db.client(), inproc_each_db.client("operator", "admin")
    assert admin.models() == []

    admin.revoke_token("operator")

    assert refusal(admin.models).code == "token_ended"
    assert refusal(anonymous.models).code == "token_required"
    assert inproc_each_db.http("ogt_guess").get("/models").json()["code"] == "token_unknown"


def test_a_token_expires(inproc):
    valid = inproc.client("long", "reader", expires_in_days=1)
    expired = inproc.client("short", "reader", expires_in_days=1e-9)

    assert valid.models() == []
    assert "has expired" in refusal(expired.models).detail


@pytest.mark.slow
def test_an_operator_makes_tokens_without_one_and_only_hashes_are_stored(inproc):
    data = inproc.registry.settings.data_dir

    made = run_cli(
        "token", "create", "ci", "--role", "writer", "--models", "ocr*", "--data-dir", data
    )

    secret = made.stdout.strip()
    assert inproc.http(secret).get("/models").status_code == 200
    [listed] = json.loads(run_cli("token", "list", "--json", data_dir=data).stdout)["items"]
    assert (listed["name"], listed["role"], listed["models"]) == ("ci", "writer", "ocr*")
    assert secret[4:] not in "".join(sqlite3.connect(data / "registry.db").iterdump())
    assert run_cli("token", "revoke", "ci", data_dir=data).returncode == 0
    assert inproc.http(secret).get("/models").status_code == 401


@pytest.mark.slow
def test_the_operators_list_has_every_token(inproc):
    rows = [
        {"name": f"t{n}", "sha256": str(n), "role": "reader", "models": "*"} for n in range(1001)
    ]
    with inproc.registry.write() as session:
        session.execute(insert(Token), rows)

    listed = run_cli("token", "list", "--json", data_dir=inproc.registry.settings.data_dir)

    assert len(json.loads(listed.stdout)["items"]) == 1001
