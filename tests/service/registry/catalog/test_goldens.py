"""Goldens follow renames, and no version certifies itself by accident."""

from tests.support.models import FEED, WEIGHT, checks_of

TWO_INPUTS = {
    "signature": "(float[2,3] x, float[2,3] z) => (float[2,3] y)",
    "body": "{ y = Sub(x, z) }",
}


def test_the_same_cases_change_nothing_and_other_cases_need_a_word(inproc, samples):
    client = inproc.client()
    first = client.push("m", samples.model(), goldens=samples.goldens)
    assert "recorded from this version itself" in checks_of(client, first)["regression"].message

    again = client.push("m", samples.model(scale=2), goldens=samples.npz(x=FEED))
    other = client.push("m", samples.model(scale=2), goldens=samples.npz(x=-FEED))

    assert (again.verdict, again.result["goldens"]["changed"]) == ("failed", False)
    assert (other.error.code, other.verdict) == ("goldens_differ", "failed")
    assert client.add_goldens("m", 1, samples.npz(x=-FEED), append=True).verdict == "passed"
    assert client.add_goldens("m", 2, samples.goldens, replace=True).verdict == "passed"
    assert [(g.revision, g.cases) for g in client.goldens("m")] == [(3, 1), (2, 2), (1, 1)]


def test_rerecording_keeps_inputs_and_labels_and_reports_how_far_outputs_moved(inproc, samples):
    client = inproc.client()
    client.push("m", samples.model(), goldens=samples.npz(x=FEED, labels=[0, 1]))
    client.push("m", samples.model(scale=2))

    assert client.rerecord_goldens("m", 2).verdict == "passed"

    [event, _] = client.events("m", kind="goldens.changed")
    assert event.details["moved"] == {"y": abs(FEED @ WEIGHT).max()}
    assert (client.goldens("m")[0].labelled_cases, client.version("m", 1).status) == (1, "stale")


def test_goldens_follow_a_swap_up_and_down_the_lineage(inproc, samples):
    client = inproc.client()
    client.push("m", samples.model(**TWO_INPUTS))
    client.edit("m", 1, rename={"x": "z", "z": "x"})

    swapped = client.add_goldens("m", 2, samples.npz(z=FEED, x=2 * FEED, y=-FEED))

    assert swapped.verdict == client.check("m", 1).verdict == "passed"
    assert client.edit("m", 1, standardize=True).verdict == "passed"


def test_an_upload_whose_names_match_two_ways_is_not_paired_by_guess(inproc, samples):
    client = inproc.client()
    goldens, swap = samples.npz(x=FEED, z=2 * FEED), {"x": "z", "z": "x"}
    client.push("m", samples.model(**TWO_INPUTS), goldens=goldens, rename=swap, publish="live")

    job = client.push("m", samples.model(**TWO_INPUTS))

    assert job.verdict == "failed"
    assert "disagree" in checks_of(client, job)["regression"].message


def test_a_new_upload_is_matched_under_earlier_and_later_names(inproc, samples):
    client = inproc.client()
    names = {"x": "features", "y": "scores"}
    later = {"signature": "(float[N,3] features) => (float[N,3] scores)"}
    client.push("m", samples.model(), goldens=samples.npz(features=FEED), rename=names)

    renamed_already = samples.model(**later, body="{ scores = MatMul(features, weight) }")

    assert client.push("m", renamed_already).verdict == "passed"
    again = client.push("m", samples.model(), goldens=samples.npz(features=FEED), rename=names)
    assert (again.verdict, again.result["goldens"]["changed"]) == ("passed", False)


def test_an_upload_that_lost_an_output_fails_and_the_message_names_it(inproc, samples):
    client = inproc.client()
    both = "(float[N,3] x) => (float[N,3] y, float[N,3] extra)"
    body = "{ y = MatMul(x, weight) extra = Neg(x) }"
    client.push("m", samples.model(signature=both, body=body), goldens=samples.goldens)

    job = client.push("m", samples.model())

    assert job.verdict == "failed"
    assert "lacks output `extra`" in checks_of(client, job)["regression"].message


def test_the_same_steps_give_the_same_child_and_idle_steps_the_parent(inproc, samples):
    client = inproc.client()
    client.push("m", samples.model(), goldens=samples.goldens)

    children = [client.edit("m", 1, standardize=True).version for _ in range(2)]

    assert children == [2, 2]
    assert client.edit("m", 2, standardize=True).version == 2
    assert client.version("m", 2).steps == [{"op": "standardize_names"}]
    assert len(client.reports("m", 2)) == 1


def test_an_edit_without_goldens_is_proven_on_generated_inputs_and_still_fails(inproc, samples):
    client = inproc.client()

    job = client.push("m", samples.model(), standardize=True)

    checks = checks_of(client, job)
    assert "bit for bit, on generated inputs" in checks["equivalence"].message
    assert (checks["regression"].outcome, job.verdict) == ("fail", "failed")


def test_a_weekly_push_works_when_the_exporter_renumbers_its_names(inproc, samples):
    client = inproc.client()
    client.set_policy("m", {"contract": {"outputs": [{"name": "p", "aliases": ["dense_*"]}]}})

    def weekly(week, scale=1):
        signature = f"(float[N,3] x) => (float[N,3] dense_{week})"
        model = samples.model(scale, signature, f"{{ dense_{week} = MatMul(x, weight) }}")
        return client.push("m", model, goldens=samples.goldens, standardize=True).verdict

    assert [weekly(1), weekly(2), weekly(3, scale=2)] == ["passed", "passed", "failed"]
    assert [port.name for port in client.version("m").inputs] == ["x"]


def test_a_mistyped_rename_leaves_the_goldens_alone(inproc, samples):
    client = inproc.client()
    client.push("m", samples.model(), goldens=samples.goldens)

    job = client.push(
        "m", samples.model(2), goldens=samples.goldens, replace_goldens=True, rename={"X": "image"}
    )

    assert (job.error.code, len(client.goldens("m"))) == ("step_refused", 1)
