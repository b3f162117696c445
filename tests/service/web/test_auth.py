"""A session has its token's rights and lifetime, and accepts only its own forms."""

from datetime import timedelta

import pytest
from sqlalchemy import select, update

from onnxgate.registry import Registry
from onnxgate.server.app import create_app
from onnxgate.store.columns import now
from onnxgate.store.tables.auth import BrowserSession, Token
from tests.service.web.web_client import WebClient, publish_versions
from tests.support.in_process import InProcessRegistry

COOKIE = "onnxgate_session"
EXAMPLE = {"name": "m", "ref": "1", "number": 1, "alias": "production", "key": "k"}
EXAMPLE |= {"path": "model.onnx", "revision": "1", "graph": "model", "probe": "p"}
PUBLIC = {"static_pages.file", "netron_pages.asset", "auth_pages.sign_in"}


def page_paths(app, method):
    urls = app.url_map.bind("")
    return [
        urls.build(rule.endpoint, {key: EXAMPLE[key] for key in rule.arguments}, method)
        for rule in app.url_map.iter_rules()
        if "_pages." in rule.endpoint and method in rule.methods and rule.endpoint not in PUBLIC
    ]


def is_signed_in(web):
    return web.get("/jobs").path == "/jobs"


def test_with_tokens_on_every_page_asks_to_sign_in_and_then_leads_back(inproc):
    token = inproc.token("reader", "reader")
    web = WebClient(inproc.app)

    for method in ("GET", "POST"):
        ends = {web.http.request(method, at).url.path for at in page_paths(inproc.app, method)}
        assert ends == {"/sign-in"}

    assert "does not know that token" in web.submit("/sign-in", token="ogt_wrong").text
    landed = web.submit("/jobs?state=failed", token=token)
    assert landed.response.url.raw_path == b"/jobs?state=failed"


def test_signing_in_never_leads_to_another_site(inproc):
    token = inproc.token("reader", "reader")
    for wanted in ("//other.invalid", "/\\other.invalid", "https://other.invalid", "/\t/other"):
        web = WebClient(inproc.app)
        form = web.get("/sign-in", params={"next": wanted})
        fields = form.hidden | {"token": token}
        answer = web.http.post(form.response.url, data=fields, follow_redirects=False)
        assert answer.headers["Location"] == "/"


def test_a_session_is_valid_in_another_process_and_ends_with_its_token(inproc_each_db):
    admin = inproc_each_db.client("admin", "admin")
    web = WebClient(inproc_each_db.app, inproc_each_db.token("reader", "reader"))
    registry = Registry(inproc_each_db.registry.settings)
    other_process = WebClient(create_app(registry))
    other_process.http.cookies = web.http.cookies
    assert is_signed_in(other_process)

    admin.revoke_token("reader")
    inproc_each_db.token(
        "reader", "reader"
    )  # a new token of that name does not bring the session back

    assert "The token reader was revoked." in web.get("/").text
    assert not is_signed_in(other_process)
    registry.database.engine.dispose()


@pytest.mark.parametrize("table", [Token, BrowserSession])
def test_a_session_ends_when_it_or_its_token_expires(inproc, table):
    web = WebClient(inproc.app, inproc.token("reader", "reader"))
    with inproc.registry.write() as session:
        session.execute(update(table).values(expires_at=now() - timedelta(seconds=1)))
    assert not is_signed_in(web)


def test_only_the_cookie_of_a_live_session_signs_in(inproc):
    token = inproc.token("reader", "reader")
    web = WebClient(inproc.app)
    form = web.get("/sign-in")
    before = web.http.cookies[COOKIE]
    set_cookie = web.submit(form, token=token).response.history[0].headers["Set-Cookie"]
    cookie = web.http.cookies[COOKIE]
    with inproc.registry.read() as session:
        stored = [*session.scalars(select(Token.sha256).union(select(BrowserSession.sha256)))]

    def signs_in(value):
        other = WebClient(inproc.app)
        other.http.cookies[COOKIE] = value
        return is_signed_in(other)

    assert "HttpOnly" in set_cookie and "SameSite=Lax" in set_cookie and token not in set_cookie
    assert signs_in(cookie)
    assert [signs_in(value) for value in (before, *stored)] == [False] * 3
    web.submit("/", to="/sign-out")
    assert not signs_in(cookie)


def test_behind_https_the_cookie_is_secure_and_commands_use_the_public_address(tmp_path, sandbox):
    with InProcessRegistry(tmp_path, sandbox, public_url="https://models.invalid/") as inproc:
        page = WebClient(inproc.app).get("/")
    assert "; Secure" in page.response.headers["Set-Cookie"]
    assert "export ONNXGATE_URL=https://models.invalid " in page.text


@pytest.mark.parametrize("tokens_on", [False, True])
def test_no_form_is_taken_from_another_browser_or_site(inproc, samples, tokens_on):
    token = inproc.token("admin", "admin") if tokens_on else None
    web, other = WebClient(inproc.app, token), WebClient(inproc.app, token)
    inproc.client("pipeline" if tokens_on else None, "writer").push(
        "m", samples.model(), wait=False
    )
    [job] = [link for link in web.get("/jobs").links if link.startswith("/jobs/")]
    own, foreign = web.get(job), other.get(job)
    paths = page_paths(inproc.app, "POST")

    for path in paths:
        answers = [
            web.submit(own, to=path, csrf=""),
            web.submit(foreign, to=path),
            web.submit(own, to=path, headers={"Sec-Fetch-Site": "same-site"}),
        ]
        assert ["403 foreign_form" in answer.text for answer in answers] == [True] * 3, path
    assert len(paths) >= 8
    assert "Cancelled" in web.submit(own, to=f"{job}/cancel").text


def test_nobody_is_signed_in_by_a_form_from_another_browser_or_site(inproc):
    token = inproc.token("reader", "reader")
    web, other = WebClient(inproc.app), WebClient(inproc.app)

    foreign = web.submit(other.get("/sign-in"), token=token)
    cross_site = web.submit("/sign-in", headers={"Sec-Fetch-Site": "same-site"}, token=token)

    assert (foreign.status, cross_site.status, is_signed_in(web)) == (403, 403, False)
    assert web.click(foreign, "Sign in", token=token).path == "/"


def test_a_second_tab_goes_on_once_the_first_has_signed_in(inproc):
    token = inproc.token("reader", "reader")
    web = WebClient(inproc.app)
    first, second = web.get("/"), web.get("/jobs")

    web.click(first, "Sign in", token=token)

    assert web.click(second, "Sign in", token=token).path == "/jobs"
    assert web.get("/sign-in?next=/audit").path == "/audit"


def test_an_open_server_shows_its_pages_only_under_its_own_host_name(inproc):
    page = WebClient(inproc.app).get("/", headers={"Host": "other.invalid"})
    assert (page.status, "foreign_host" in page.text) == (403, True)


def test_a_session_has_its_tokens_role_and_scope(inproc, samples):
    client = inproc.client("pipeline", "writer")
    publish_versions(client, samples, 2)
    publish_versions(client, samples, 1, "secret")
    reader = WebClient(inproc.app, inproc.token("reader", "reader", models="m"))

    assert not [link for link in reader.get("/models/m").links if "rollback" in link]
    assert (
        "needs the role writer"
        in reader.submit("/", to="/models/m/aliases/production/rollback").text
    )
    assert client.resolve("m", "production").version == 2
    for path in ("/", "/jobs", "/audit", "/approvals"):
        assert "secret" not in reader.get(path).text
    paths = [path for path in page_paths(inproc.app, "GET") if "/m/" in f"{path}/"]
    assert {reader.get(f"{path}/".replace("/m/", "/secret/")[:-1]).status for path in paths} == {
        403
    }
