"""Publishing, rollbacks and diffs agree on what breaks callers."""

import pytest

from tests.service.web.web_client import WebClient
from tests.support.cases import parse
from tests.support.models import WEIGHT
from tests.support.team import SWAP, warnings

pytestmark = pytest.mark.slow


SWAPPED = ["output `p` is now called `q`", "output `q` is now called `p`"]


def test_swapped_outputs_break_the_callers_of_another_upload(team):
    for _ in range(2):
        team.push(team.two_outputs(), publish="production")

    job = team.pipeline.edit("m", 1, rename=SWAP, publish="production")

    assert team.outcome(job) == ("refused", ["breaking_change"] * 2)
    assert team.pipeline.diff("m", 2, 3).breaking_changes == SWAPPED
    assert team.pipeline.diff("m", 1, 3).breaking_changes == SWAPPED
    preview = team.pipeline.edit("m", 1, rename=SWAP, dry_run=True).result["dry_run"]
    assert preview["diff"]["breaking_changes"] == SWAPPED


def test_a_rollback_goes_through_and_says_and_records_what_is_wrong(team, inproc):
    team.push(team.two_outputs(), publish="production")
    team.pipeline.edit("m", 1, rename=SWAP, publish="production", allow_breaking=True)
    team.reviewer.set_policy("m", {"checks": {"size": {"max_bytes": 1}}})
    team.pipeline.check("m", 1)
    web = WebClient(inproc.app, inproc.token("operator2", "writer"))
    assert "Breaks callers" in web.get("/models/m/aliases/production/rollback").text

    served = team.pipeline.rollback("m", "production")

    expected = ["breaking_change", "breaking_change", "check_failed"]
    move = team.pipeline.alias_history("m", "production")[0]
    assert (served.version, warnings(served), warnings(move)) == (1, expected, expected)
    recorded = team.pipeline.events("m", kind="alias.rolled_back")[0].details
    assert sorted(move.breaking_changes) == sorted(recorded["breaking_changes"]) == SWAPPED


def test_removing_the_weights_from_an_old_models_inputs_breaks_nobody(team, samples):
    text = "(float[3,3] w, float[2,3] x) => (float[2,3] y) { y = MatMul(x, w) }"
    old = samples.save(parse(text, weights={"w": WEIGHT}, ir_version=3, opset=8))
    team.push(old, publish="production")

    job = team.pipeline.edit("m", 1, [{"op": "remove_initializer_inputs"}], publish="production")

    assert team.outcome(job) == ("published", [])
    assert team.pipeline.diff("m", 1, 2).breaking_changes == []


@pytest.mark.parametrize("deleted", [True, False])
def test_a_swap_that_was_never_served_makes_no_names_ambiguous(deleted, team):
    team.push(team.two_outputs(), publish="production")
    team.pipeline.edit("m", 1, rename=SWAP, publish="production")
    if deleted:
        team.admin.delete_version("m", 2)

    job = team.pipeline.push("m", team.two_outputs(), publish="production")

    assert team.outcome(job) == ("published", [])


def test_a_swap_that_was_served_does(team):
    team.push(team.two_outputs())
    team.pipeline.edit("m", 1, rename=SWAP, publish="production")

    job = team.pipeline.push("m", team.two_outputs())

    assert "match both version 1 and version 2" in str(team.pipeline.report("m", job.version))
