"""Tokens, and the server that has none yet."""

import json
import sqlite3

import pytest

from tests.support.refusals import refusal
from tests.support.servers import run_cli


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8420", "Origin": "http://localhost:8420"}, 200),
        ({"Host": "[::1]:8420"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_an_open_server_refuses_foreign_hosts_and_origins(headers, status, inproc):
    assert inproc.http().get("/models", headers=headers).status_code == status


@pytest.mark.parametrize("verb", ["serve", "api"])
def test_a_server_without_tokens_binds_to_loopback_only(verb, inproc):
    refused = run_cli(verb, "--host", "0.0.0.0", "--data-dir", inproc.registry.settings.data_dir)

    assert refused.returncode == 3
    assert "onnxgate token create" in refused.stderr


def test_once_a_token_has_existed_the_server_never_reopens(inproc_each_db):
    anonymous, admin = inproc_each_db.client(), inproc_each_db.client("operator", "admin")
    assert admin.models() == []

    admin.revoke_token("operator")

    assert refusal(admin.models).code == "token_ended"
    assert refusal(anonymous.models).code == "token_required"
    assert inproc_each_db.http("ogt_guess").get("/models").json()["code"] == "token_unknown"


def test_a_token_expires(inproc):
    lasting = inproc.client("lasting", "reader", expires_in_days=1)
    fleeting = inproc.client("fleeting", "reader", expires_in_days=1e-9)

    assert lasting.models() == []
    assert "has expired" in refusal(fleeting.models).detail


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


def test_the_audit_trail_is_filtered_by_model_actor_kind_and_time(inproc_each_db, samples):
    admin, pipeline = (
        inproc_each_db.client("operator", "admin"),
        inproc_each_db.client("ci", "writer"),
    )
    admin.push("other", samples.model())
    pipeline.push("m", samples.model(), goldens=samples.goldens, publish="production")

    def kinds(*model, **filters):
        return [event.kind for event in reversed(admin.events(*model, **filters))]

    story = ["model.created", "version.created", "goldens.changed", "report.passed"]
    assert kinds("m") == kinds(actor="ci") == [*story, "alias.published"]
    assert kinds(kind="report") == ["report.failed", "report.passed"]
    recorded = admin.events(kind="goldens.changed")[0].created_at
    assert kinds("m", until=recorded) == story[:2]
    assert kinds(since=recorded) == [*story[2:], "alias.published"]
    assert kinds(kind="token") == ["token.created"] * 2 and pipeline.events(kind="token") == []
