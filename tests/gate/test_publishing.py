"""Aliases move only through the gate, and back without it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from onnxgate import Problem


def refusal(call, *arguments, **options):
    with pytest.raises(Problem) as caught:
        call(*arguments, **options)
    return caught.value


def reasons(call, *arguments, **options):
    problem = refusal(call, *arguments, **options)
    assert problem.status == 409
    return [reason.code for reason in problem.reasons]


def publish_versions(client, samples, count):
    for _ in range(count):
        job = client.push("m", samples.model(), goldens=samples.goldens, publish="production")
        assert job.publication.state == "published"


def test_rollback_steps_further_back_each_time(either_desk, samples):
    client = either_desk.client()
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


def test_of_simultaneous_publications_with_one_expected_version_one_wins(either_desk, samples):
    client = either_desk.client()
    publish_versions(client, samples, 1)
    rivals = [client.push("m", samples.model()).version for _ in range(4)]

    def attempt(version):
        order = {"version": version, "expected_version": 1}
        return client.http.put("/models/m/aliases/production", json=order).status_code

    with ThreadPoolExecutor(len(rivals)) as threads:
        statuses = list(threads.map(attempt, rivals))

    assert sorted(statuses) == [200, 409, 409, 409]
    assert client.resolve("m", "production").version == rivals[statuses.index(200)]
