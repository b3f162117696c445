"""Aliases move only through the gate, and back without it."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.cases import parse
from tests.support.models import WEIGHT
from tests.support.refusals import reasons, refusal


def publish_versions(client, samples, count):
    for _ in range(count):
        job = client.push("m", samples.model(), goldens=samples.goldens, publish="production")
        assert job.publication.state == "published"


def test_rollback_steps_further_back_each_time(inproc_each_db, samples):
    client = inproc_each_db.client()
    publish_versions(client, samples, 3)

    assert [client.rollback("m", "production").version for _ in range(2)] == [2, 1]
    assert refusal(client.rollback, "m", "production").code == "nothing_to_roll_back_to"
    moves = client.alias_history("m", "production")
    assert [(move.kind, move.previous_version, move.version) for move in moves] == [
        ("rollback", 2, 1),
        ("rollback", 3, 2),
        ("publish", 2, 3),
        ("publish", 1, 2),
        ("publish", None, 1),
    ]


def test_of_simultaneous_publications_with_one_expected_version_one_wins(inproc_each_db, samples):
    client = inproc_each_db.client()
    publish_versions(client, samples, 1)
    rivals = [client.push("m", samples.model()).version for _ in range(4)]

    def attempt(version):
        request = {"version": version, "expected_version": 1}
        return client.http.put("/models/m/aliases/production", json=request).status_code

    with ThreadPoolExecutor(len(rivals)) as threads:
        statuses = list(threads.map(attempt, rivals))

    assert sorted(statuses) == [200, 409, 409, 409]
    assert client.resolve("m", "production").version == rivals[statuses.index(200)]


def test_rollback_needs_no_worker_and_no_current_report(inproc, samples):
    client = inproc.client()
    publish_versions(client, samples, 2)
    client.set_policy("m", {"checks": {"size": {"max_bytes": 1}}})
    client.check("m", 1, wait=False)

    rolled_back = client.rollback("m", "production")

    assert (rolled_back.version, rolled_back.status) == (1, "checking")


def test_a_retried_rollback_does_not_step_back_twice(inproc, samples):
    client = inproc.client()
    publish_versions(client, samples, 3)
    client.rollback("m", "production", expected_version=3)

    assert reasons(client.rollback, "m", "production", expected_version=3) == ["alias_moved"]
    assert client.resolve("m", "production").version == 2


def test_rollback_skips_withdrawn_versions_and_those_rolled_back_from(inproc, samples):
    client = inproc.client()
    publish_versions(client, samples, 4)
    client.withdraw("m", 3, "leaks")
    client.publish("m", 2, "production")

    assert [client.rollback("m", "production").version for _ in range(2)] == [4, 1]


def test_a_served_version_is_withdrawn_only_together_with_a_rollback(inproc, samples):
    client = inproc.client()
    publish_versions(client, samples, 2)

    assert refusal(client.withdraw, "m", 2, "drifts").code == "version_is_served"
    withdrawn = client.withdraw("m", 2, "drifts", rollback=True)

    assert (withdrawn.status, withdrawn.withdrawal_reason) == ("withdrawn", "drifts")
    assert client.resolve("m", "production").version == 1


def test_a_withdrawal_that_cannot_roll_back_changes_nothing(inproc, samples):
    client = inproc.client()
    publish_versions(client, samples, 1)

    assert refusal(client.withdraw, "m", 1, "x", rollback=True).code == "nothing_to_roll_back_to"
    assert client.resolve("m", "production").status == "passed"


def test_a_changed_interface_is_published_only_with_allow_breaking_which_is_recorded(
    inproc, samples
):
    client = inproc.client()
    publish_versions(client, samples, 1)
    renamed = client.edit("m", 1, rename={"x": "features"}, publish="production")
    assert renamed.publication.state == "refused"
    assert set(reasons(client.publish, "m", 2, "production")) == {"breaking_change"}

    client.publish("m", 2, "production", allow_breaking=True)

    [move, _] = client.alias_history("m", "production")
    assert move.breaking_changes == [
        "input `x` is removed or renamed",
        "input `features` is newly required",
    ]
    assert client.events("m", kind="alias.published")[0].details["allow_breaking"] is True


def test_a_stale_version_stays_served_and_publish_checks_it_again(inproc, samples):
    client = inproc.client()
    publish_versions(client, samples, 1)
    client.set_policy("m", {"checks": {"size": {"max_bytes": "1MB"}}})
    assert client.resolve("m", "production").status == "stale"

    assert client.publish("m", 1, "staging").aliases == ["production", "staging"]
    assert [report.policy_revision for report in client.reports("m", 1)] == [1, None]


def test_resolving_an_alias_never_gives_an_outdated_answer(inproc_each_db, samples):
    client = inproc_each_db.client()
    publish_versions(client, samples, 2)

    def resolved():
        view = client.resolve("m", "production")
        return view.version, view.status

    assert resolved() == (2, "passed")
    client.check("m", 2, wait=False)
    assert resolved() == (2, "checking")
    inproc_each_db.work()
    assert resolved() == (2, "passed")
    client.rollback("m", "production")
    assert resolved() == (1, "passed")


def test_latest_and_numbers_cannot_be_aliases(inproc, samples):
    client = inproc.client()
    publish_versions(client, samples, 1)

    for alias in ("latest", "7", "a b"):
        assert refusal(client.publish, "m", 1, alias).code == "invalid_alias"


def test_weights_that_an_old_model_lists_as_inputs_are_no_interface(inproc, samples):
    client = inproc.client()
    for weight in ("w1", "w2"):
        text = (
            f"(float[3,3] {weight}, float[2,3] x) => (float[2,3] y) {{ y = MatMul(x, {weight}) }}"
        )
        model = samples.save(parse(text, weights={weight: WEIGHT}, ir_version=3, opset=8))

        job = client.push("m", model, goldens=samples.goldens, publish="production")

        assert job.publication.state == "published"
