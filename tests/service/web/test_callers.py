"""What the pages say about callers is what publishing decides."""

import itertools
import random
import re

import pytest

from onnxgate.domain.errors import Problem
from tests.support.cases import parse
from tests.support.models import FEED, WEIGHT
from tests.support.team import APPROVALS, SWAP, stamp

pytestmark = pytest.mark.slow

VERSIONS = "/models/m/versions"
PAIRS = 10


def make_versions(team, samples):
    """The numbers of an IR 3 upload, a re-export, and edits of both, by name.

    `production` serves the first, and each other one awaits approval for it.
    """
    graph = """({}float[2,3] x, float[2,3] z) => (float[2,3] p, float[2,3] q)
        {{ product = MatMul(x, w) p = Sub(product, z) q = Neg(p) }}"""
    old = parse(graph.format("float[3,3] w, "), weights={"w": WEIGHT}, ir_version=3, opset=8)
    new = parse(graph.format(""), weights={"w": WEIGHT})
    goldens = samples.npz(x=FEED, z=FEED[::-1])
    team.reviewer.set_policy("m", APPROVALS)
    made = {
        name: team.pipeline.push("m", samples.save(model), goldens=goldens).version
        for name, model in (("ir3", old), ("export", new))
    }
    team.reviewer.approve("m", made["ir3"])
    team.pipeline.publish("m", made["ir3"], "production")
    request = {"publish": "production", "allow_breaking": True}
    team.pipeline.check("m", made["export"], **request)
    for name, parent, edit in (
        ("ir3_cleaned", "ir3", {"steps": [{"op": "remove_initializer_inputs"}]}),
        ("stamped", "export", {"steps": stamp(1)}),
        ("inputs_swapped", "ir3", {"rename": {"x": "z", "z": "x"}}),
        ("outputs_swapped", "ir3", {"rename": SWAP}),
        ("renamed", "export", {"rename": {"x": "features"}}),
    ):
        made[name] = team.pipeline.edit("m", made[parent], **edit, **request).version
    return made


def decided(client, alias, number):
    """The breaking changes for which publishing refuses. Afterwards the alias has moved."""
    try:
        client.publish("m", number, alias)
    except Problem as refusal:
        client.publish("m", number, alias, allow_breaking=True)
        return changes_in(refusal)
    return []


def changes_in(refusal):
    found = (re.search(r"would break: (.*)\. If", reason.detail) for reason in refusal.reasons)
    return [each[1].replace("`", "") for each in found if each]


def assert_says(text, changes):
    assert ("Callers need no change" in text) == (not changes), text
    assert ("Breaks callers" in text) == bool(changes), text
    assert [change for change in changes if change not in text] == []


def test_compare_publish_rollback_withdraw_and_review_agree_with_publishing(team, web, samples):
    made = make_versions(team, samples)
    known = {
        ("export", "inputs_swapped"): True,
        ("export", "outputs_swapped"): True,
        ("ir3", "ir3_cleaned"): False,
        ("ir3", "export"): False,
    }
    others = [pair for pair in itertools.permutations(made, 2) if pair not in known]
    pairs = [*known, *random.Random(0).sample(others, PAIRS - len(known))]
    verdicts = {}

    for pair in pairs:
        old, new = (made[name] for name in pair)
        team.pipeline.publish("m", old, "live", allow_breaking=True)
        compare = web.get(f"/models/m/compare?old={old}&new={new}").text
        publish = web.get(f"{VERSIONS}/{new}/publish").text.partition("live serves")[2]
        verdicts[pair] = forward = decided(team.pipeline, "live", new)
        rollback = web.get("/models/m/aliases/live/rollback")
        withdraw = web.get(f"{VERSIONS}/{new}/withdraw").text.partition("live serves")[2]
        backward = decided(team.pipeline, "live", old)

        assert_says(publish, forward)
        assert f"Callers of v{old} {'cannot' if forward else 'can'} call v{new}" in compare
        assert [change for change in forward if change not in compare] == []
        assert f"Roll back to v{old}" in rollback.buttons
        assert_says(rollback.text, backward)
        if f"returns it to v{old}" in withdraw:  # it may withdraw the old one too
            assert_says(withdraw, backward)

    for name in made.keys() - {"ir3"}:
        with pytest.raises(Problem) as refusal:
            team.pipeline.publish("m", made[name], "production")
        assert_says(web.get(f"{VERSIONS}/{made[name]}/review").text, changes_in(refusal.value))
    assert {pair: bool(verdicts[pair]) for pair in known} == known
