"""Every route, called with every role. A new route fails here until it is given a rule."""

import hmac
import re

import pytest

from onnxgate.registry.auth import sessions
from tests.support.in_process import URL, InProcessRegistry
from tests.support.models import Samples

ROLES = ["anyone", "consumer", "reader", "writer", "approver", "admin"]
MODEL = "/api/v1/models/<model>"
VERSION = f"{MODEL}/versions/<ref>"
MLFLOW = "/api/2.0/mlflow"
EVERY_METHOD = "GET POST PUT PATCH DELETE"

RULES = {
    "anyone": [
        "GET /healthz",
        "GET /readyz",
        "GET /openapi.json",
        "GET /docs",
        "GET /docs/<name>",
        "GET /api/v1/schemas/policy.json",
    ],
    "consumer": [
        "GET /api/v1/models",
        f"GET {MODEL}",
        f"GET {MODEL}/aliases/<alias>",
        f"GET {MODEL}/published/<ref>",
        f"GET {MODEL}/published/<ref>/evidence",
        f"GET {MODEL}/published/<ref>/signed-evidence",
        "GET /api/v1/signing-key",
        "GET /api/v1/signing-keys",
        "GET /api/v1/versions",
        f"GET {MODEL}/versions",
        f"GET {VERSION}",
        f"GET {VERSION}/files/<path:path>",
        f"POST {VERSION}/chunks",
        f"POST {VERSION}/ranges/<path:path>",
        f"POST {VERSION}/checksums/<path:path>",
        f"GET {VERSION}/bundles/<layout>.tar.gz",
        f"GET {MLFLOW}/registered-models/get",
        f"GET {MLFLOW}/registered-models/search",
        f"GET {MLFLOW}/registered-models/alias",
        f"GET POST {MLFLOW}/registered-models/get-latest-versions",
        f"GET {MLFLOW}/model-versions/get",
        f"GET {MLFLOW}/model-versions/search",
        f"GET {MLFLOW}/model-versions/get-download-uri",
        f"GET {MLFLOW}-artifacts/artifacts",
        f"GET {MLFLOW}-artifacts/artifacts/<path:location>",
        f"{EVERY_METHOD} {MLFLOW}/<path:call>",
        f"{EVERY_METHOD} {MLFLOW}-artifacts/<path:call>",
    ],
    "reader": [
        "GET /metrics",
        "GET /api/v1/jobs",
        "GET /api/v1/workers",
        "GET /api/v1/jobs/<job>",
        "GET /api/v1/events",
        f"GET {MODEL}/policy",
        f"GET {MODEL}/policy/revisions",
        f"GET {MODEL}/policy/revisions/<revision>",
        f"GET {MODEL}/goldens",
        f"GET {MODEL}/goldens/<revision>",
        f"GET {MODEL}/goldens/<revision>/goldens.zip",
        f"GET {MODEL}/versions/<ref>/probes/<probe>.zip",
        f"GET {MODEL}/aliases/<alias>/history",
        f"GET {VERSION}/report",
        f"GET {VERSION}/reports",
        f"GET {VERSION}/approvals",
        f"GET {VERSION}/graph",
        f"GET {VERSION}/diff/<other>",
        f"GET {VERSION}/exports/pytorch",
        f"GET {VERSION}/exports/pytorch.zip",
    ],
    "writer": [
        "POST /api/v1/jobs/<job>/cancel",
        f"PATCH {MODEL}",
        f"PUT {MODEL}/policy",
        f"POST {MODEL}/goldens",
        f"POST {MODEL}/chunks",
        f"POST {MODEL}/uploads",
        f"GET PATCH {MODEL}/uploads/<upload>",
        f"PUT DELETE {MODEL}/aliases/<alias>",
        f"POST {MODEL}/aliases/<alias>/rollback",
        f"POST {MODEL}/versions",
        f"PATCH {VERSION}",
        f"POST {VERSION}/edits",
        f"POST {VERSION}/checks",
        f"POST {VERSION}/withdraw",
        f"POST {VERSION}/exports",
        f"POST {VERSION}/explanations",
        f"POST {MLFLOW}/registered-models/alias",
    ],
    "approver": [f"POST {VERSION}/approvals"],
    "admin": [
        f"DELETE {VERSION}",
        f"DELETE {MODEL}",
        f"POST {MODEL}/delete-unpublished",
        "GET POST /api/v1/tokens",
        "DELETE /api/v1/tokens/<path:name>",
        "GET POST /api/v1/webhooks",
        "DELETE /api/v1/webhooks/<name>",
        "GET /api/v1/webhooks/<name>/deliveries",
        "POST /api/v1/webhooks/<name>/deliveries/<delivery>/replay",
        "GET POST /api/v1/check-services",
        "DELETE /api/v1/check-services/<name>",
        "GET /api/v1/check-services/<name>/deliveries",
    ],
    # Only the one-time token of a check service opens these, and no role's token does.
    "nobody": [
        "GET /api/v1/inquiries/<inquiry>/files/<path:path>",
        "POST /api/v1/inquiries/<inquiry>/result",
    ],
}

PAGE = "/models/<name>/versions/<int:number>"
ALIAS = "/models/<name>/aliases/<alias>"
PAGE_RULES = {
    "anyone": ["GET /static/<name>", "GET /netron/<name>", "GET POST /sign-in"],
    "consumer": [
        *("GET /", "GET /models/<name>", "GET /models/<name>/versions/<ref>", "POST /sign-out"),
        *(f"GET {PAGE}/{at}" for at in ("files/<path:path>", "text/<path:path>", "signed.tar.gz")),
    ],
    "reader": [
        *(f"GET {path}" for path in ("/jobs", "/jobs/<key>", "/approvals", "/audit")),
        f"GET {PAGE}/review",
        f"GET {PAGE}/probes/<probe>.zip",
        f"GET {ALIAS}",
        "GET /explanations/<key>",
        "GET /models/<name>/compare",
        "GET /models/<name>/goldens/<revision>/goldens.zip",
        "GET /models/<name>/versions/<ref>/graph",
        "GET /netron/",
        "GET /netron/outlines/<name>/<int:number>/model.onnx",
        "GET /netron/outlines/<name>/<int:number>/<graph>/model.onnx",
    ],
    "writer": [
        *(f"GET POST {PAGE}/{form}" for form in ("publish", "withdraw", "rename", "check")),
        *(f"GET POST {ALIAS}/{form}" for form in ("rollback", "unpublish")),
        f"POST {PAGE}/explain",
        "POST /jobs/<key>/cancel",
    ],
    "approver": [f"POST {PAGE}/review"],
}
#: Enough for every form to get as far as the check of the sender's role.
FORM = {"alias": "production", "expected_version": "1", "decision": "lift", "reason": "none"}


def calls(rules):
    for role, routes in rules.items():
        for route in routes:
            *methods, path = route.split()
            yield from ((method, path, role) for method in methods)


def routes_of(app):
    rules = app.url_map.iter_rules()
    return {(method, r.rule) for r in rules for method in r.methods - {"HEAD", "OPTIONS"}}


@pytest.fixture(scope="module")
def with_tokens(tmp_path_factory, sandbox):
    with InProcessRegistry(tmp_path_factory.mktemp("roles"), sandbox) as inproc:
        inproc.tokens = {"anyone": None} | {role: inproc.token(role, role) for role in ROLES[1:]}
        inproc.outsider = inproc.token("outsider", "admin", models="other-*")
        samples = Samples(tmp_path_factory.mktemp("samples"))
        inproc.job = inproc.client("pipeline", "writer").push(
            "m", samples.model(), goldens=samples.goldens, publish="production"
        )
        yield inproc


def status(inproc, token, method, path):
    body = {"outcome": "pass"} if path.endswith("/result") else None
    url = URL + re.sub("<[^>]+>", "1", path)
    return inproc.http(token).request(method, url, json=body).status_code


def test_every_route_has_a_rule(with_tokens):
    with_a_rule = {(method, path) for method, path, _ in (*calls(RULES), *calls(PAGE_RULES))}

    assert routes_of(with_tokens.app) == with_a_rule


@pytest.mark.parametrize(("method", "path", "min_role"), list(calls(RULES)))
def test_a_route_serves_its_role_and_those_above(method, path, min_role, with_tokens):
    statuses = {
        role: status(with_tokens, token, method, path) for role, token in with_tokens.tokens.items()
    }

    allowed = [role for role, status in statuses.items() if status not in (401, 403)]
    assert allowed == (ROLES[ROLES.index(min_role) :] if min_role in ROLES else [])
    assert max(statuses.values()) < 500
    if "<model>" in path or min_role == "admin":
        assert status(with_tokens, with_tokens.outsider, method, path) == 403


def session_of(inproc, token):
    return sessions.start_session(inproc.registry, token) if token else "stranger"


def is_allowed(inproc, token, method, path):
    secret = session_of(inproc, token)
    values = {"name": "m", "alias": "production", "key": inproc.job.id}
    url = URL + re.sub("<([^>]+)>", lambda part: values.get(part[1], "1"), path)
    form = FORM | {"csrf": hmac.new(secret.encode(), b"form", "sha256").hexdigest()}
    form |= {"token": inproc.tokens["reader"], "name:0": "z"}
    cookie = {"Cookie": f"onnxgate_session={secret}"}
    answer = inproc.http().request(method, url, data=form, headers=cookie)
    assert answer.status_code < 500
    signs_out = token and path == "/sign-out"
    sent_to_sign_in = answer.headers.get("Location", "").startswith("/sign-in") and not signs_out
    return answer.status_code != 403 and not sent_to_sign_in


@pytest.mark.parametrize(("method", "path", "min_role"), list(calls(PAGE_RULES)))
def test_a_page_serves_its_role_and_those_above(method, path, min_role, with_tokens):
    allowed = [
        role for role in ROLES if is_allowed(with_tokens, with_tokens.tokens[role], method, path)
    ]

    assert allowed == ROLES[ROLES.index(min_role) :]
    if "/<name>/" in path:
        assert not is_allowed(with_tokens, with_tokens.outsider, method, path)


def test_a_route_that_states_no_role_serves_nobody(inproc):
    inproc.app.add_url_rule("/api/v1/forgotten", "forgotten", lambda: "secret")

    assert inproc.http().get("/forgotten").json()["code"] == "no_access_rule"
