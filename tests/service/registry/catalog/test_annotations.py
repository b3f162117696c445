"""Tags and metrics that change after a push."""

import pytest

from tests.support.refusals import reasons, refusal
from tests.support.team import stamp

pytestmark = pytest.mark.slow


def test_a_corrected_metric_reaches_the_edits_that_inherited_it(team):
    team.reviewer.set_policy("m", {"checks": {"metrics": {"min": {"f1": 0.9}}}})
    team.push(rename={"x": "image"}, metrics={"f1": 0.95})
    team.pipeline.edit("m", 2, stamp(1))
    team.pipeline.edit("m", 2, stamp(2))
    team.pipeline.update_version("m", 4, metrics={"f1": 0.93})

    team.pipeline.update_version("m", 1, metrics={"f1": 0.59})

    assert [version.metrics["f1"] for version in team.pipeline.history("m")] == [0.93, *[0.59] * 3]
    assert reasons(team.pipeline.publish, "m", 3, "production") == ["check_failed"]


def test_only_an_approver_changes_a_tag_of_a_published_version(team, samples):
    team.push(file := samples.model(), tags={"commit": "aaa"})
    team.pipeline.update_version("m", 1, tags={"commit": "abc"})
    team.pipeline.publish("m", 1, "production")

    for value in ("def", None):
        refused = refusal(team.pipeline.update_version, "m", 1, tags={"commit": value})
        assert refused.code == "approver_required"
    again = team.push(file, tags={"commit": "def", "run": "7"}, publish="production")
    assert team.outcome(again) == ("published", [])
    assert "`commit` stays `abc`, and not `def`" in again.result["warnings"][0]
    assert team.pipeline.version("m", 1).tags == {"commit": "abc", "run": "7"}

    team.reviewer.update_version("m", 1, tags={"commit": "def"})
    details = team.pipeline.events("m", kind="version.updated")[0].details
    assert details == {"tags": {"commit": "def"}, "previous": {"tags": {"commit": "abc"}}}
