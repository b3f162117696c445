import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from standardwebhooks import Webhook

from tests.support.models import checks_of
from tests.support.receivers import SETTINGS, dispatch_until, hang, send_all
from tests.support.refusals import refusal
from tests.support.servers import Server, eventually

on_both_databases = pytest.mark.parametrize("inproc", ["sqlite", "postgresql"], indirect=True)
PASS = {"outcome": "pass", "message": "Fine."}


def push(client, samples, *hooks):
    client.set_policy("m", {"hooks": list(hooks)})
    return client.push("m", samples.model(), goldens=samples.goldens, publish="production")


def ask(inproc, samples, server, **hook):
    """Push a version whose one hook is `server`, and send the request."""
    client = inproc.client()
    client.add_check_service("scan", server.url)
    job = push(client, samples, {"http": "scan"} | hook)
    send_all(inproc)
    return client, client.job(job.id)


def as_service(inproc, question, method, url, token=None, **options):
    with inproc.http(token or question["token"]) as http:
        return http.request(method, url.removeprefix("/api/v1"), **options)


def call_back(inproc, question, answer=PASS, token=None):
    return as_service(inproc, question, "POST", question["result_url"], token, json=answer)


def assert_blocked(client, job, words):
    job = client.job(job.id)
    check = checks_of(client, job)["hook:scan"]
    assert (check.outcome, job.verdict, job.publication.state) == ("error", "error", "refused")
    assert words in check.message
    assert refusal(client.publish, "m", 1, "production").code == "publication_refused"


@pytest.mark.parametrize(
    ("outcome", "severity", "recorded", "publication"),
    [
        ("pass", "fail", "pass", "published"),
        ("fail", "fail", "fail", "refused"),
        ("fail", "warn", "warn", "published"),
        ("error", "warn", "error", "refused"),
    ],
)
def test_an_answer_at_once_decides(
    inproc, samples, receiver, outcome, severity, recorded, publication
):
    server = receiver({"outcome": outcome, "message": "Seen.", "details": {"score": 0.5}})
    client, job = ask(inproc, samples, server, severity=severity)
    check = checks_of(client, job)["hook:scan"]
    assert (check.outcome, check.message, check.details) == (recorded, "Seen.", {"score": 0.5})
    assert job.publication.state == publication


@on_both_databases
def test_a_later_answer_publishes_and_its_token_works_once(inproc, samples, receiver):
    admin, server = inproc.client("operator", "admin"), receiver(202)
    secret = admin.add_check_service("scan", server.url).secret
    job = push(admin, samples, {"http": "scan", "options": {"depth": 2}})
    send_all(inproc)
    [request] = server.requests
    question = Webhook(secret).verify(request.body, request.headers)["data"]
    [file] = question["files"]

    assert (question["model"], question["version"], question["options"]) == ("m", 1, {"depth": 2})
    assert (admin.job(job.id).state, admin.version("m", 1).status) == ("running", "checking")
    assert refusal(admin.publish, "m", 1, "production").reasons[0].code == "checking"
    [uploaded] = samples.folder.glob("*.onnx")
    assert as_service(inproc, question, "GET", file["url"]).content == uploaded.read_bytes()
    assert as_service(inproc, question, "GET", "/models/m").status_code == 401
    assert call_back(inproc, question, token=inproc.token("other", "admin")).status_code == 401
    assert call_back(inproc, question, {"outcome": "skip"}).status_code == 422

    assert call_back(inproc, question).status_code == 200
    assert admin.job(job.id).publication.state == "published"
    assert call_back(inproc, question, {"outcome": "fail"}).status_code == 409
    assert as_service(inproc, question, "GET", file["url"]).status_code == 409
    assert admin.report("m", 1).verdict == "passed"


@on_both_databases
def test_a_report_waits_for_every_service_and_takes_one_answer_from_each(inproc, samples, receiver):
    client, server = inproc.client(), receiver(202)
    for name in "abc":
        client.add_check_service(name, server.url)
    job = push(client, samples, *({"http": name} for name in "abc"))
    send_all(inproc)
    first, *others = [request.json["data"] for request in server.requests]

    assert call_back(inproc, first, token=others[0]["token"]).status_code == 401
    call_back(inproc, first)
    assert client.report("m", 1).verdict is None
    with ThreadPoolExecutor(6) as threads:
        statuses = list(threads.map(lambda q: call_back(inproc, q).status_code, others * 3))

    assert sorted(statuses) == [200, 200, 409, 409, 409, 409]
    assert list(checks_of(client, job))[-3:] == ["hook:a", "hook:b", "hook:c"]
    assert client.job(job.id).publication.state == "published"


@pytest.mark.parametrize(
    ("reply", "requests", "words"),
    [
        (500, 3, "HTTP status 500"),
        (lambda handler: None, 3, "The connection failed"),
        (404, 1, "HTTP status 404"),
        (204, 1, "Answer 200 with"),
        (b"<html>ok</html>", 1, "Answer 200 with"),
        ({"outcome": "skip"}, 1, "`outcome`"),
        (PASS | {"details": {"log": "x" * 100_000}}, 1, "over 64.0 KiB"),
    ],
)
def test_a_service_that_crashes_or_answers_junk_blocks_whatever_the_severity(
    inproc, samples, receiver, reply, requests, words
):
    server = receiver(reply)
    client, job = ask(inproc, samples, server, severity="warn")
    assert_blocked(client, job, words)
    [delivery] = client.check_service_deliveries("scan")
    assert (len(server.requests), len(delivery.tries)) == (requests, requests)


def test_a_retry_leaves_the_first_token_valid(inproc, samples, receiver):
    server = receiver(503, 202)
    client, job = ask(inproc, samples, server)
    call_back(inproc, server.requests[0].json["data"])
    assert client.job(job.id).publication.state == "published"
    [delivery] = client.check_service_deliveries("scan")
    assert [each.status for each in delivery.tries] == [503, 202]


@on_both_databases
def test_a_silent_service_blocks_while_its_request_still_hangs(inproc, samples, receiver):
    client, server = inproc.client(), receiver(hang)
    client.add_check_service("scan", server.url)
    job = push(client, samples, {"http": "scan", "severity": "warn", "timeout_seconds": 1})

    dispatch_until(inproc, lambda: client.job(job.id).ended)
    assert_blocked(client, job, "no result within the hook's `timeout_seconds` of 1 s")
    assert client.check_service_deliveries("scan")[0].tries == []


def test_an_answer_after_the_deadline_is_refused_even_with_no_worker_running(
    inproc, samples, receiver, monkeypatch
):
    server = receiver(202)
    client, job = ask(inproc, samples, server)
    question = server.requests[0].json["data"]
    tomorrow = job.created_at.replace(year=job.created_at.year + 4)
    monkeypatch.setattr("onnxgate.registry.webhooks.check_services.now", lambda: tomorrow)

    assert call_back(inproc, question).status_code == 409
    assert_blocked(client, job, "no result within")


def test_a_service_that_is_unknown_out_of_reach_or_removed_blocks(inproc, samples, receiver):
    client, server = inproc.client(), receiver(202)
    assert_blocked(client, push(client, samples, {"http": "scan"}), "No check service `scan`")

    client.add_check_service("scan", server.url, models="other-*")
    assert_blocked(client, client.check("m", 1, publish="production"), "registered for `m`")

    client.remove_check_service("scan")
    client.add_check_service("scan", server.url)
    job = client.check("m", 1, publish="production")
    client.remove_check_service("scan")
    dispatch_until(inproc, lambda: client.job(job.id).ended)
    assert_blocked(client, job, "was removed")
    assert server.requests == []


def test_a_pass_under_a_policy_that_has_changed_since_publishes_nothing(inproc, samples, receiver):
    server = receiver(202)
    client, job = ask(inproc, samples, server)
    client.set_policy("m", {"hooks": [{"http": "scan", "options": {"strict": True}}]})
    call_back(inproc, server.requests[0].json["data"])
    assert [reason.code for reason in client.job(job.id).publication.reasons] == ["stale_report"]


def test_real_workers_call_services_and_webhooks_without_waiting(tmp_path, samples, receiver):
    scanner, listener = receiver(202), receiver()
    with Server(tmp_path, "--processes", 1, "--workers", 1, **SETTINGS) as server:
        added = server.cli("webhook", "add", "deploy", listener.url, "--event", "alias")
        server.cli("check-service", "add", "scan", scanner.url)
        with server.client() as client:
            client.set_policy("m", {"hooks": [{"http": "scan"}]})
            options = {"goldens": samples.goldens, "publish": "production", "wait": False}
            job = client.push("m", samples.model(), **options)
            question = eventually(lambda: scanner.requests)[0].json["data"]
            assert client.push("other", samples.model()).state == "done"

            url = httpx.URL(server.url).join(question["result_url"])
            httpx.post(url, json=PASS, headers={"Authorization": f"Bearer {question['token']}"})
            assert client.wait(job).publication.state == "published"
        [sent] = eventually(lambda: listener.requests)
        log = json.loads(server.cli("webhook", "deliveries", "deploy", "--json").stdout)

    assert Webhook(added.stdout.strip()).verify(sent.body, sent.headers)["data"]["version"] == 1
    assert [each["type"] for each in log["items"]] == ["alias.published"]


@on_both_databases
def test_cancelling_a_check_leaves_the_status_as_it_was(inproc, samples, receiver):
    client, _ = ask(inproc, samples, server := receiver(PASS, 202))
    before = client.report("m", 1)
    jobs = [client.check("m", 1)]
    send_all(inproc)
    jobs.append(client.push("m", client.pull("m", 1, samples.folder / "again")))

    client.cancel(jobs[0].id)
    assert client.version("m", 1).status == "checking"  # the push waits for the same answer
    client.cancel(jobs[1].id)

    assert (client.version("m", 1).status, client.report("m", 1)) == ("passed", before)
    question = json.loads(server.requests[1].body)["data"]
    assert call_back(inproc, question).json()["code"] == "check_ended"


def test_cancelling_does_not_hide_an_answer_that_has_arrived(inproc, samples, receiver):
    client = inproc.client()
    client.add_check_service("quick", receiver(PASS, {"outcome": "fail"}).url)
    client.add_check_service("slow", receiver(PASS, 202).url)
    push(client, samples, {"http": "quick"}, {"http": "slow"})
    send_all(inproc)
    job = client.check("m", 1)
    send_all(inproc)

    client.cancel(job.id)

    assert client.version("m", 1).status == "failed"
