import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import update
from standardwebhooks import Webhook, WebhookVerificationError

import onnxgate
from onnxgate.domain.events import EVENT_FAMILIES
from onnxgate.registry import events
from onnxgate.registry.webhooks import outbox
from onnxgate.store.columns import now
from onnxgate.store.tables.webhooks import Delivery
from tests.support.receivers import dispatch_until, hang, send_all
from tests.support.refusals import refusal

on_both_databases = pytest.mark.parametrize("inproc", ["sqlite", "postgresql"], indirect=True)


def make_model(client, name="m"):
    client.set_policy(name, {})


def with_settings(inproc, **settings):
    inproc.registry.settings = inproc.registry.settings.model_copy(update=settings)


def make_due(inproc):
    with inproc.registry.write() as session:
        session.execute(update(Delivery).where(Delivery.state == "pending").values(due_at=now()))


def test_a_publication_arrives_with_a_signature_that_the_standard_library_accepts(
    inproc, receiver, samples
):
    client, server = inproc.client(), receiver()
    secret = client.add_webhook("deploy", server.url, events=["alias.published"]).secret
    client.push("m", samples.model(), goldens=samples.goldens, publish="production")
    send_all(inproc)

    [request] = server.requests
    payload = Webhook(secret).verify(request.body, request.headers)
    [event] = client.http.get("/events?kind=alias.published").json()["items"]
    assert (payload["type"], payload["data"]) == ("alias.published", event)
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(request.body.replace(b"production", b"staging"), request.headers)


def test_filters_choose_by_kind_family_and_model(inproc, receiver):
    client, server = inproc.client(), receiver()
    client.add_webhook("family", f"{server.url}/family", events=["model"], models="ocr-*")
    client.add_webhook("kind", f"{server.url}/kind", events=["model.updated"])
    client.add_webhook("scoped", f"{server.url}/scoped", models="asr")
    client.add_webhook("all", f"{server.url}/all")
    make_model(client, "ocr-en")
    make_model(client, "asr")
    client.update_model("asr", description="speech")
    client.create_token("pipeline", "writer")
    send_all(inproc)

    got = {}
    for request in server.requests:
        got.setdefault(request.path, []).append(request.json["type"])
    assert got == {
        "/family": ["model.created"],
        "/kind": ["model.updated"],
        "/scoped": ["model.created", "model.updated"],
        "/all": ["model.created", "model.created", "model.updated", "token.created"],
    }


def test_a_filter_can_name_every_kind_of_event_and_no_misspelled_one(inproc, receiver):
    source = "".join(path.read_text() for path in Path(onnxgate.__file__).parent.rglob("*.py"))
    recorded = re.findall(r'events\.record\(\s*session,\s*"(\w+)\.(\w+)"', source)
    assert len(recorded) > 5
    assert [kind for kind in recorded if kind[1] not in EVENT_FAMILIES.get(kind[0], ())] == []

    problem = refusal(inproc.client().add_webhook, "w", receiver().url, events=["alias.publish"])
    assert "Did you mean `alias.published`?" in problem.detail


def test_an_event_that_is_rolled_back_is_not_sent(inproc, receiver):
    client = inproc.client()
    client.add_webhook("w", receiver().url)

    def fail_after_the_event():
        with inproc.registry.write() as session:
            events.record(session, "token.created", "local")
            session.flush()
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail_after_the_event()
    assert client.webhook_deliveries("w") == []


@on_both_databases
def test_pauses_grow_then_the_delivery_is_given_up_and_can_be_replayed(inproc, receiver):
    with_settings(inproc, webhook_retry_seconds=1000)
    client, server = inproc.client(), receiver(*[500] * 10, 200)
    client.add_webhook("w", server.url)
    make_model(client)
    pauses = []
    for _ in range(10):
        make_due(inproc)
        send_all(inproc)
        [delivery] = client.webhook_deliveries("w")
        if delivery.next_try_at:
            pauses.append((delivery.next_try_at - delivery.tries[-1].at) // timedelta(seconds=1000))

    assert pauses == [1, 3, 9, 27, 81, 243, 729, 2187, 6561]
    assert (delivery.state, [each.status for each in delivery.tries]) == ("failed", [500] * 10)

    client.replay_delivery("w", delivery.id)
    send_all(inproc)
    assert [each.state for each in client.webhook_deliveries("w")] == ["delivered", "failed"]
    assert client.webhook_deliveries("w", state="failed") == [delivery]
    sent = {(request.headers["webhook-id"], request.body) for request in server.requests}
    assert (len(server.requests), [key for key, _ in sent]) == (11, [delivery.message_id])


@on_both_databases
def test_workers_at_once_send_each_event_once(inproc, receiver):
    client, server = inproc.client(), receiver()
    client.add_webhook("w", server.url)
    for number in range(20):
        make_model(client, f"m{number}")
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(send_all, [inproc] * 4))
    models = [request.json["data"]["model"] for request in server.requests]
    assert sorted(models) == sorted(f"m{number}" for number in range(20))


def test_a_killed_senders_delivery_is_sent_by_another(inproc, receiver):
    client, server = inproc.client(), receiver()
    client.add_webhook("w", server.url)
    make_model(client)
    [(destination, _)] = outbox.due_destinations(inproc.registry)
    abandoned = outbox.claim(inproc.registry, destination)
    send_all(inproc)
    assert server.requests == []

    make_due(inproc)
    send_all(inproc)
    outbox.record(inproc.registry, abandoned, outbox.Reply(500))
    [delivery] = client.webhook_deliveries("w")
    assert (delivery.state, len(server.requests)) == ("delivered", 1)


def test_a_destination_that_hangs_holds_up_no_other(inproc, receiver):
    client, slow, quick = inproc.client(), receiver(hang), receiver()
    client.add_webhook("slow", slow.url, events=["model"])
    client.add_webhook("quick", quick.url)
    for number in range(8):
        make_model(client, f"m{number}")

    dispatch_until(inproc, lambda: slow.requests and len(quick.requests) == 8)
    assert len(slow.requests) == 1
    assert [each.tries for each in client.webhook_deliveries("slow")] == [[]] * 8
    client.remove_webhook("slow")  # or its sender would go on after its server has closed


def test_the_allow_list_holds_when_registering_and_again_when_sending(inproc, receiver):
    client, server = inproc.client(), receiver()
    client.add_webhook("w", server.url)
    with_settings(inproc, allowed_destinations="")
    make_model(client)
    send_all(inproc)

    problem = refusal(client.add_webhook, "another", server.url)
    assert (problem.status, problem.code) == (422, "destination_not_allowed")
    assert "ONNXGATE_ALLOWED_DESTINATIONS" in problem.detail
    assert client.webhook_deliveries("w")[0].tries[0].error == problem.detail
    assert server.requests == []


@on_both_databases
def test_a_removed_webhook_gets_nothing_more_and_frees_its_name(inproc, receiver):
    client, server = inproc.client(), receiver()
    first = client.add_webhook("w", server.url)
    assert refusal(client.add_webhook, "w", server.url).code == "destination_exists"
    make_model(client)
    client.remove_webhook("w")

    assert client.add_webhook("w", server.url).secret != first.secret
    send_all(inproc)
    assert (server.requests, client.webhook_deliveries("w")) == ([], [])
    assert refusal(client.replay_delivery, "w", 1).code == "delivery_not_found"


def test_only_an_admin_of_all_models_registers_and_nobody_sees_a_secret_again(inproc, receiver):
    admin, url = inproc.client("operator", "admin"), f"{receiver().url}/private-path"
    secret = admin.add_webhook("w", url).secret
    for other in inproc.client("reviewer", "approver"), inproc.client("team", "admin", models="a*"):
        assert refusal(other.add_webhook, "x", url).status == 403
        assert refusal(other.add_check_service, "x", url).status == 403
        assert refusal(other.webhooks).status == 403

    listed, audited = admin.http.get("/webhooks").text, admin.http.get("/events").text
    assert (url in listed, secret in listed) == (True, False)
    assert "webhook.added" in audited and "private-path" not in audited and secret not in audited
