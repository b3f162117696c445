"""Which version a relative rule compares with. No choice of alias may switch the rule off."""

import pytest

from tests.support.models import FEED, WEIGHT, checks_of
from tests.support.refusals import reasons

pytestmark = pytest.mark.slow

#: A model of scale `1 + d` has a mean error of `d` times this.
UNIT = float(abs(FEED @ WEIGHT).mean())
RULE = {"max_mean_error_increase": 0.1 * UNIT}


@pytest.fixture
def start(inproc, samples):
    def start(alias, policy):
        """A client whose model `m` serves its exact version 1 at `alias`."""
        client = inproc.client()
        client.set_policy("m", policy)
        goldens = samples.npz(x=FEED, labels=FEED @ WEIGHT)
        job = client.push("m", samples.model(), goldens=goldens, publish=alias)
        assert job.publication.state == "published"
        return client

    return start


@pytest.mark.parametrize(
    ("policy", "check"),
    [
        ({"tolerances": {"y": RULE | {"against": "prod"}}}, "regression"),
        (
            {
                "tolerances": {"y": {"max_mean_error": 99}},
                "checks": {"latency": {"max_ratio": 99, "against": "prod"}},
            },
            "latency",
        ),
    ],
)
def test_a_baseline_alias_that_never_existed_is_an_error(start, samples, policy, check):
    client = start("production", policy)
    job = client.push("m", samples.model(9), publish="production")
    assert (job.verdict, job.publication.state) == ("error", "refused")
    assert "alias `prod`, which has never existed" in checks_of(client, job)[check].message


@pytest.mark.parametrize(
    "policy",
    [
        {"tolerances": {"y": RULE | {"against": "production"}}},
        {"tolerances": {"y": RULE | {"against": "live"}}, "aliases": {"staging": {}, "live": {}}},
    ],
)
def test_an_alias_that_is_yet_to_come_is_no_error(start, samples, policy):
    job = start("staging", policy).push("m", samples.model(9), publish="staging")
    assert job.publication.state == "published"


def test_a_report_from_before_any_publication_does_not_hide_a_misspelled_alias(inproc, samples):
    client = inproc.client()
    client.set_policy("m", {"tolerances": {"y": RULE | {"against": "prod"}}})
    client.push("m", samples.model(), goldens=samples.npz(x=FEED, labels=FEED @ WEIGHT))
    assert client.push("m", samples.model(9)).verdict == "passed"
    client.publish("m", 1, "production")
    assert reasons(client.publish, "m", 2, "production") == ["check_error"]


def test_publishing_compares_with_the_alias_that_it_would_move(start, samples):
    client = start("live", {"tolerances": {"y": RULE}})
    for scale in (1.08, 1.16):  # each is within the limit of the one before it
        job = client.push("m", model := samples.model(scale), publish="scratch")
        assert job.publication.state == "published"
    assert client.push("m", samples.model(1.17), publish="other").verdict == "passed"

    assert reasons(client.publish, "m", 3, "live", recheck=False) == ["stale_report"]
    assert client.push("m", model, publish="live").verdict == "failed"
    assert reasons(client.publish, "m", 4, "live") == ["check_failed"]
    assert client.publish("m", 2, "live").aliases == ["live"]


def test_a_client_that_names_no_alias_in_its_recheck_can_still_promote(start, samples):
    client = start("live", {"tolerances": {"y": RULE}})
    client.push("m", samples.model(1.01), publish="staging")
    client.push("m", samples.model(1.02), publish="staging")
    client.check("m", 3)
    assert client.publish("m", 3, "live", recheck=False).aliases == ["live", "staging"]


def test_the_baseline_is_shown_beside_a_floor_and_outdates_no_report(start, samples):
    client = start("production", {"tolerances": {"y": {"max_mean_error": 99}}})
    job = client.push("m", samples.model(2))
    [entry] = checks_of(client, job)["regression"].details["evaluation"]
    assert (entry["value"], entry["baseline"]) == pytest.approx((UNIT, 0))
    client.push("m", samples.model(3), publish="production")
    assert client.version("m", 2).status == "passed"
