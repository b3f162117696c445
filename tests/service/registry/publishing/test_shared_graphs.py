"""Publishing versions that share graphs, and differ in a companion or in another graph."""

import pytest

from tests.support.refusals import reasons, refusal
from tests.support.team import APPROVALS
from tests.support.whole_models import export

pytestmark = pytest.mark.slow


@pytest.fixture
def release(team, samples):
    """Publish one graph, always the same, with a vocabulary."""
    graph = samples.model()

    def release(vocabulary, alias="production"):
        folder = export(samples, {"model.onnx": graph, "vocab.txt": vocabulary})
        return team.outcome(team.push(folder, all_files=True, publish=alias, allow_breaking=True))

    return release


def test_rollbacks_go_through_each_earlier_companion(team, release):
    team.release()
    for vocabulary in "abc":
        release(vocabulary)

    assert [team.pipeline.rollback("m", "production").version for _ in range(3)] == [3, 2, 1]
    assert release("d") == ("refused", ["rolled_back"])


def test_a_rollback_of_a_companion_holds_against_that_version_alone(team, release):
    team.reviewer.set_policy("m", {"aliases": {"staging": {}, "production": {"after": "staging"}}})
    release("right", "staging")
    release("wrong", "staging")
    team.pipeline.rollback("m", "staging")

    assert release("repaired", "staging") == ("published", [])
    assert release("wrong", "staging") == ("refused", ["rolled_back"])
    assert reasons(team.pipeline.publish, "m", 2, "production") == ["not_promoted"]


def test_rejecting_a_new_companion_leaves_the_earlier_release_in_service(team, release):
    team.release()
    release("right")
    release("wrong")
    team.reviewer.reject("m", 3)

    assert team.pipeline.published("m", "latest").version == 2
    assert team.pipeline.rollback("m", "production").version == 2
    assert release("another")[0] == "refused"
    assert reasons(team.pipeline.publish, "m", 2, "canary") == ["rejected"]


def test_withdrawing_a_new_companion_says_that_it_takes_the_graphs_too(team, release):
    release("right")
    release("wrong", "canary")

    refused = refusal(team.pipeline.withdraw, "m", 2, "the wrong vocabulary")

    assert "also blocks version 1, with the same graphs and other files" in refused.detail
    assert "roll back and reject the version instead" in refused.detail


def test_the_same_step_on_another_graph_is_no_copy_of_a_withdrawn_edit(team, samples):
    team.reviewer.set_policy("m", {"tolerances": {"*": {"rtol": 0.05, "atol": 0.05}}})
    team.pipeline.push("m", export(samples, {"a.onnx": 1, "b.onnx": 2}), goldens="generate")
    team.pipeline.edit("m", 1, [{"op": "to_float16"}], graph="a")
    team.pipeline.withdraw("m", 2, "overflows")

    job = team.pipeline.edit("m", 1, [{"op": "to_float16"}], graph="b", publish="production")

    assert team.outcome(job) == ("published", [])


def test_the_author_of_one_graph_cannot_approve_it_until_others_have(team, samples):
    def push(client, **options):
        folder = export(samples, {"encoder.onnx": encoder, "decoder.onnx": 1})
        return client.push("m", folder, publish="production", **options).version

    encoder = samples.model()
    team.reviewer.set_policy("m", APPROVALS)
    push(team.reviewer, goldens="generate")
    number = push(team.pipeline, rename={"x": "audio"}, graph="encoder")

    assert refusal(team.reviewer.approve, "m", number).code == "self_approval"
    team.second.approve("m", number)
    team.reviewer.approve("m", later := push(team.pipeline, rename={"x": "audio"}, graph="encoder"))
    assert team.aliases() == {"production": later}
