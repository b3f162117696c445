"""Each way round the gate that someone might try, refused."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from onnxgate.registry import events
from onnxgate.registry.jobs import leases
from tests.support.cases import parse
from tests.support.models import FEED
from tests.support.refusals import reasons, refusal
from tests.support.team import APPROVALS


def push(client, samples, **options):
    return client.push("m", samples.model(), goldens=samples.goldens, **options)


def obstacles(client, version, alias="production"):
    return reasons(client.publish, "m", version, alias, recheck=False)


def publication(job):
    return job.publication.state, [reason.code for reason in job.publication.reasons]


def test_no_goldens(inproc, samples):
    client = inproc.client()

    job = client.push("m", samples.model(), publish="production")

    assert publication(job) == ("refused", ["check_failed"])
    assert "no golden set" in refusal(client.publish, "m", 1, "production").detail


@pytest.mark.parametrize("change", ["policy", "goldens"])
def test_a_stale_report(change, inproc, samples):
    client = inproc.client()
    push(client, samples)
    push(client, samples)

    if change == "policy":
        client.set_policy("m", {"checks": {"opset": {"max_opset": 20}}})
    else:
        client.add_goldens("m", 2, samples.npz(x=FEED * 2), append=True)

    assert obstacles(client, 1) == ["stale_report"]


def test_a_check_still_running(inproc, samples):
    client = inproc.client()
    push(client, samples)

    client.check("m", 1, wait=False)
    assert obstacles(client, 1) == ["checking"]
    leases.claim(inproc.registry)
    assert obstacles(client, 1) == ["checking"]


def test_a_withdrawn_version_even_when_uploaded_again(inproc, samples, tmp_path):
    client = inproc.client()
    push(client, samples, standardize=True)
    for version in (1, 2):
        client.withdraw("m", version, "trained on the test set")

    again = [client.push("m", client.pull("m", n, tmp_path), publish="production") for n in (1, 2)]

    assert obstacles(client, 1) == ["withdrawn"]
    assert [job.version for job in again] == [1, 3]
    assert [publication(job) for job in again] == [("refused", ["withdrawn"])] * 2


def test_self_approval_by_the_uploader_or_the_editor(team, samples):
    team.reviewer.set_policy("m", APPROVALS)
    push(team.reviewer, samples)
    team.second.edit("m", 1, standardize=True)

    for author in (team.reviewer, team.second):
        assert refusal(author.approve, "m", 2).code == "self_approval"
    assert obstacles(team.reviewer, 2) == ["approval_required"]


def test_one_person_approving_twice(team, samples):
    team.reviewer.set_policy("m", {"approvals": {"production": 2}})
    job = push(team.pipeline, samples, publish="production")

    team.reviewer.approve("m", 1)
    team.reviewer.approve("m", 1)
    assert obstacles(team.pipeline, 1) == ["approval_required"]

    team.second.approve("m", 1)
    assert publication(team.pipeline.job(job.id)) == ("published", [])


def test_an_approval_carried_over_to_a_new_report(team, samples):
    team.reviewer.set_policy("m", APPROVALS)
    push(team.pipeline, samples)
    approved = team.reviewer.approve("m", 1).report

    team.pipeline.check("m", 1)

    assert obstacles(team.pipeline, 1) == ["approval_required"]
    late = {"decision": "approve", "report": approved}
    assert team.second.http.post("/models/m/versions/1/approvals", json=late).status_code == 409


def test_approving_a_version_that_failed(team, samples):
    team.pipeline.push("m", samples.model())

    assert refusal(team.reviewer.approve, "m", 1).code == "not_approvable"


def test_a_rejection_cleared_by_checking_again_editing_or_another_approval(team, samples):
    push(team.pipeline, samples)
    team.reviewer.reject("m", 1, "biased")

    team.pipeline.check("m", 1)
    child = team.pipeline.edit("m", 1, standardize=True, publish="production")
    team.second.approve("m", 1)

    assert obstacles(team.pipeline, 1) == ["rejected"]
    assert publication(child) == ("refused", ["rejected"])
    assert refusal(team.pipeline.lift_rejection, "m", 1).status == 403
    team.second.lift_rejection("m", 1, "measured again")
    assert team.pipeline.publish("m", 2, "production").version == 2


def test_a_rollback_to_a_rejected_version(team, samples):
    for _ in range(3):
        push(team.pipeline, samples, publish="production")
    team.reviewer.reject("m", 2)

    assert team.pipeline.rollback("m", "production").version == 1


def test_a_queued_publication_landing_after_a_rollback(inproc, samples):
    client = inproc.client()
    for _ in range(2):
        push(client, samples, publish="production")
    queued = push(client, samples, publish="production", wait=False)

    client.rollback("m", "production")

    assert publication(client.wait(queued)) == ("refused", ["alias_moved"])
    assert client.resolve("m", "production").version == 1


def test_a_late_approval_landing_after_a_rollback(team, samples):
    for _ in range(2):
        push(team.pipeline, samples, publish="production")
    team.reviewer.set_policy("m", APPROVALS)
    waiting = push(team.pipeline, samples, publish="production")
    assert publication(waiting) == ("awaiting_approval", ["approval_required"])

    team.pipeline.rollback("m", "production")
    team.reviewer.approve("m", 3)

    assert team.pipeline.job(waiting.id).publication.state == "refused"
    assert team.pipeline.resolve("m", "production").version == 1


def test_a_repeated_push_bringing_back_what_was_rolled_back(inproc, samples):
    client = inproc.client()
    push(client, samples, publish="production")
    client.push("m", bad := samples.model(), publish="production")
    client.rollback("m", "production")

    assert publication(client.push("m", bad, publish="production")) == ("refused", ["rolled_back"])
    assert client.publish("m", 2, "production").version == 2


def test_a_policy_change_racing_a_publication(inproc_each_db, samples, monkeypatch):
    client = inproc_each_db.client()
    push(client, samples)
    uncommitted, publishing = threading.Event(), threading.Event()
    record = events.record

    def pause_inside_the_transaction(session, kind, *arguments, **details):
        record(session, kind, *arguments, **details)
        if kind == "policy.changed":
            uncommitted.set()
            publishing.wait(1)  # ends early only if the publication did not wait for the lock

    monkeypatch.setattr(events, "record", pause_inside_the_transaction)
    with ThreadPoolExecutor(1) as threads:
        change = threads.submit(client.set_policy, "m", {"checks": {"size": {"max_bytes": 1}}})
        assert uncommitted.wait(60)
        refused = obstacles(client, 1)
        publishing.set()

    assert (change.result(), refused) == (1, ["stale_report"])


def test_a_writer_loosening_the_policy_or_the_goldens(team, samples):
    push(team.pipeline, samples, publish="production")
    damaged = samples.model(scale=2)

    refusals = [
        refusal(team.pipeline.set_policy, "m", {"tolerances": {"*": {"rtol": 9}}}),
        refusal(team.pipeline.push, "m", damaged, goldens=samples.goldens, replace_goldens=True),
        refusal(team.pipeline.add_goldens, "m", 1, samples.npz(x=-FEED), append=True),
        refusal(team.pipeline.rerecord_goldens, "m", 1),
    ]

    assert {problem.code for problem in refusals} == {"approver_required"}
    assert team.pipeline.push("m", damaged, goldens=samples.goldens).verdict == "failed"


def test_a_writer_queueing_new_goldens_just_before_the_first_publication(team, inproc, samples):
    push(team.pipeline, samples)
    queued = team.pipeline.push(
        "m", samples.model(scale=2), goldens=samples.goldens, replace_goldens=True, wait=False
    )
    team.pipeline.publish("m", 1, "production")

    assert team.pipeline.wait(queued).error.code == "approver_required"


def test_a_writer_dropping_the_approvals_before_the_first_publication(team):
    team.reviewer.set_policy("m", APPROVALS)

    assert refusal(team.pipeline.set_policy, "m", {}).code == "approver_required"


def test_approvals_on_a_server_without_tokens(inproc):
    assert refusal(inproc.client().set_policy, "m", APPROVALS).code == "tokens_required"


def test_a_token_outside_its_models(inproc_each_db, samples):
    admin = inproc_each_db.client("operator", "admin")
    scoped = inproc_each_db.client("vision", "admin", models="ocr_*")
    job = push(admin, samples, publish="production")
    for name in ("ocr_en", "ocrXen", "OCR_en"):
        admin.push(name, samples.model())

    refusals = [
        refusal(scoped.publish, "m", 1, "staging"),
        refusal(scoped.push, "m", samples.model()),
        refusal(scoped.pull, "m", 1, samples.folder),
        refusal(scoped.job, job.id),
        refusal(scoped.cancel, job.id),
        refusal(scoped.events, "m"),
        refusal(scoped.create_token, "wider", "admin"),
    ]

    assert {problem.code for problem in refusals} == {"model_out_of_scope"}
    assert [model.name for model in scoped.models()] == ["ocr_en"]
    assert {item.model for item in scoped.events() + scoped.jobs()} == {"ocr_en"}


def test_a_swap_that_keeps_every_name_and_type(inproc, samples):
    client = inproc.client()
    model = samples.model(1, "(float[2,3] a, float[2,3] b) => (float[2,3] y)", "{ y = Sub(a, b) }")
    client.push("m", model, goldens=samples.npz(a=FEED, b=-FEED), publish="production")

    job = client.edit("m", 1, rename={"a": "b", "b": "a"}, publish="production")

    assert publication(job) == ("refused", ["breaking_change"] * 2)
    assert "input `a` is now called `b`" in job.publication.reasons[0].detail


def test_a_repeated_push_keeping_its_earlier_metrics(inproc, samples):
    client, model = inproc.client(), samples.model()
    client.set_policy("m", {"checks": {"metrics": {"min": {"f1": 0.9}}}})

    def verdict(f1):
        options = {"goldens": samples.goldens, "standardize": True, "metrics": {"f1": f1}}
        return client.push("m", model, **options).verdict

    assert [verdict(0.95), verdict(0.2), verdict(0.95)] == ["passed", "failed", "passed"]


def test_leaving_out_the_rename_that_a_floor_is_keyed_by(inproc, samples):
    client = inproc.client()
    client.set_policy("m", {"tolerances": {"p": {"max_mean_error": 0.01}}})
    goldens = samples.npz(x=FEED, labels=FEED + 100)

    assert client.push("m", samples.model(), goldens=goldens).verdict == "failed"


def test_a_model_without_outputs(inproc, samples):
    model = parse("(float[2,3] x) => (float[2,3] y) { y = Neg(x) }")
    model.graph.ClearField("output")

    job = inproc.client().push(
        "m", samples.save(model), goldens=samples.goldens, publish="production"
    )

    assert job.publication.state == "refused"


def test_a_withdrawn_file_pushed_again_with_steps(inproc, samples):
    client, model = inproc.client(), samples.model()
    client.push("m", model, goldens=samples.goldens)
    client.withdraw("m", 1, "poisoned")

    job = client.push("m", model, standardize=True, publish="production")

    assert publication(job) == ("refused", ["withdrawn"])


def test_the_same_bytes_under_another_number(inproc, samples):
    client, names = inproc.client(), {"x": "input_0", "y": "output_0"}
    for _ in range(2):
        push(client, samples, standardize=True, publish="production")
    client.rollback("m", "production")

    same_bytes = client.edit("m", 3, rename=names, publish="production")

    assert (same_bytes.version, publication(same_bytes)) == (5, ("refused", ["rolled_back"]))
    client.publish("m", 5, "production")
    assert refusal(client.withdraw, "m", 4, "drifts").code == "version_is_served"
    client.withdraw("m", 4, "drifts", rollback=True)
    assert client.resolve("m", "production").version == client.published("m", "latest").version == 2


def test_an_approval_after_the_request_was_cancelled(team, samples):
    team.reviewer.set_policy("m", APPROVALS)
    team.pipeline.cancel(push(team.pipeline, samples, publish="production").id)

    team.reviewer.approve("m", 1)

    assert team.pipeline.model("m").aliases == {}
