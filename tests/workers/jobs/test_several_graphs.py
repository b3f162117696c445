"""A version of several graphs has goldens, steps and rules for each, and one verdict for all."""

import numpy as np
import pytest

from onnxgate_workers.engine import calls
from onnxgate_workers.jobs.attempt import Attempt
from tests.support.models import FEED, WEIGHT, run
from tests.support.refusals import reasons, refusal
from tests.support.serving import heavy
from tests.support.whole_models import export, goldens_for, visible


@pytest.fixture
def client(inproc):
    return inproc.client()


@pytest.fixture
def first(client, samples):
    """The folder of version 1 of `m`, which is published."""
    folder = export(samples, {"onnx/encoder.onnx": 1, "onnx/decoder.onnx": 2, "vocab.txt": "a b"})
    goldens = goldens_for(samples, "encoder", "decoder")
    job = client.push("m", folder, goldens=goldens, publish="production")
    assert job.publication.state == "published", job.error
    return folder


@pytest.fixture
def gated(monkeypatch):
    """The name of each graph that the gate runs from now on."""
    names, call = [], Attempt.call

    def counting(attempt, entry, *arguments):
        if entry is calls.GATE:
            names.append(attempt.lease.graph)
        return call(attempt, entry, *arguments)

    monkeypatch.setattr(Attempt, "call", counting)
    return names


def with_decoder(samples, first, decoder, **more):
    files = {"onnx/encoder.onnx": first / "onnx/encoder.onnx", "vocab.txt": "a b"}
    return export(samples, files | {"onnx/decoder.onnx": decoder} | more)


def blocking(client, number):
    checks = client.report("m", number).checks
    return {(check.graph, check.name) for check in checks if check.outcome in ("fail", "error")}


def test_a_pull_gives_each_file_its_path_as_pushed(client, first, tmp_path):
    assert client.pull("m", "production", tmp_path) == tmp_path
    assert visible(tmp_path) == visible(first)
    version = client.version("m", 1)
    assert [(g.name, g.path, g.inputs[0].name) for g in version.graphs] == [
        ("decoder", "onnx/decoder.onnx", "x"),
        ("encoder", "onnx/encoder.onnx", "x"),
    ]
    assert version.companions == ["vocab.txt"]
    [decoded] = client.session("m", "production", graph="decoder").run(None, {"x": FEED})
    np.testing.assert_allclose(decoded, 2 * FEED @ WEIGHT)


def test_a_checked_graph_leaves_the_disk_before_its_job_ends(client, samples, monkeypatch):
    assembled, call = [], Attempt.call

    def counting(attempt, entry, *arguments):
        attempt.threads.submit(list).result()  # after any deletion
        result = call(attempt, entry, *arguments)
        if entry is calls.GATE:
            assembled.append(result.model_path)
            assert [path for path in assembled if path.exists()] == [result.model_path]
        return result

    monkeypatch.setattr(Attempt, "call", counting)
    folder = export(samples, {"encoder.onnx": 1, "decoder.onnx": 2})
    job = client.push("m", folder, goldens=goldens_for(samples, "encoder", "decoder"))
    assert (job.verdict, len(assembled)) == ("passed", 2)


def test_damage_in_one_graph_blocks_the_whole_and_names_it(client, samples, first):
    job = client.push("m", with_decoder(samples, first, 2.5), publish="production")
    assert (job.verdict, job.publication.state) == ("failed", "refused")
    assert {graph for graph, _ in blocking(client, 2)} == {"decoder"}
    assert "`decoder`" in job.publication.reasons[0].detail
    [regression] = (
        c for c in client.report("m", 2).checks if c.outcome == "fail" and c.name == "regression"
    )
    assert "onnxgate explain m:2 --graph decoder" in regression.message

    explained = client.explain("m", 2, graph="decoder").result["explanation"]
    assert (explained["against"], explained["suspects"][0]["op_type"]) == (1, "MatMul")


def test_each_graph_is_probed_against_its_own_control(client, samples, first):
    # Right on the two rows of the goldens, and a crash on any other number.
    body = "{ s = Constant<value_ints=[2, 3]>() r = Reshape(x, s) y = MatMul(r, weight) }"
    client.push("m", with_decoder(samples, first, samples.model(2, body=body)))
    assert blocking(client, 2) == {("decoder", "probes")}


def test_an_unchanged_graph_runs_again_only_when_its_report_is_stale(client, samples, first, gated):
    def ran(job):
        assert job.verdict == "passed", job
        names, gated[:] = sorted(gated), []
        return names

    assert ran(client.push("m", with_decoder(samples, first, 2))) == ["decoder"]
    assert ran(client.edit("m", 2, rename={"y": "logits"}, graph="decoder")) == ["decoder"]
    assert "`encoder`, as run in version 1:" in client.report("m", 3).checks[-1].message
    more = samples.npz(x=FEED + 1)
    assert ran(client.add_goldens("m", 3, more, append=True, graph="encoder")) == ["encoder"]
    assert ran(client.check("m", 3)) == ["decoder", "encoder"]
    client.set_policy("m", {"tolerances": {"*": {"atol": 0.001}}})
    assert ran(client.push("m", first)) == ["decoder", "encoder"]


def test_the_policys_steps_are_not_repeated_for_an_unchanged_graph(client, samples, first, gated):
    steps = {"on_upload": {"steps": [{"op": "rename", "names": {"x": "audio"}}]}}
    client.set_policy("m", {"graphs": {"encoder": steps}})
    assert client.push("m", first).version == 2
    gated.clear()
    job = client.push("m", with_decoder(samples, first, 2))
    assert (job.source_version, job.version, job.verdict, gated) == (3, 4, "passed", ["decoder"])
    assert [g.inputs[0].name for g in client.version("m", 4).graphs] == ["x", "audio"]


def test_an_edit_changes_one_graph_and_keeps_every_other_file(client, samples, first, tmp_path):
    first = with_decoder(samples, first, 2, **{"onnx/encoder.onnx": heavy(samples.folder)})
    job = client.edit(
        "m",
        client.push("m", first).version,
        [{"op": "externalize"}],
        rename={"y": "hidden"},
        graph="encoder",
    )
    client.pull("m", job.version, tmp_path)
    before, after = visible(first), visible(tmp_path)
    changed = {path for path in after if after[path] != before.get(path)}
    assert changed == {"onnx/encoder.onnx", "onnx/encoder.onnx.data"}
    np.testing.assert_allclose(
        run(tmp_path / "onnx/encoder.onnx", {"x": FEED})["hidden"], FEED @ WEIGHT
    )
    problem = refusal(client.publish, "m", job.version, "production")
    assert [reason.code for reason in problem.reasons] == ["breaking_change"]
    assert "encoder" in problem.detail
    assert client.check("m", job.version).verdict == "passed"


def test_an_edit_of_another_graph_does_not_replace_a_graphs_proof(client, first):
    client.edit("m", 1, [{"op": "to_float16"}], graph="encoder")
    client.edit("m", 2, rename={"y": "logits"}, graph="decoder")
    client.check("m", 3)

    def proof(number, graph):
        checks = client.report("m", number).checks
        return next(c for c in checks if (c.graph, c.name) == (graph, "equivalence"))

    assert proof(3, "encoder") == proof(2, "encoder")
    assert "version 1" in proof(3, "encoder").message
    assert "version 2" in proof(3, "decoder").message


def test_a_graphs_own_rules_come_before_those_at_the_top(client, samples, first):
    client.set_policy("m", {"graphs": {"decoder": {"tolerances": {"*": {"rtol": 0.01}}}}})
    assert client.push("m", with_decoder(samples, first, 2.01)).verdict == "passed"
    noisy = with_decoder(samples, first, 2.01, **{"onnx/encoder.onnx": 1.005})
    assert {graph for graph, _ in blocking(client, client.push("m", noisy).version)} == {"encoder"}


def test_rules_for_a_graph_that_is_not_there_fail(client, first):
    client.set_policy("m", {"graphs": {"decodr": {"checks": {"opset": {"max_opset": 1}}}}})
    assert client.check("m", 1).verdict == "failed"
    assert blocking(client, 1) == {(None, "graphs")}


def test_the_size_at_the_top_counts_every_file(client, first):
    total = sum(file.stat().st_size for file in first.rglob("*") if file.is_file())
    for limit, verdict in ((total, "passed"), (total - 1, "failed")):
        client.set_policy("m", {"checks": {"size": {"max_bytes": limit}}})
        assert client.check("m", 1).verdict == verdict


def test_a_new_graph_of_a_published_model_needs_goldens_from_an_approver(inproc, samples, first):
    writer, approver = inproc.client("ci", "writer"), inproc.client("ana", "approver")
    folder = with_decoder(samples, first, first / "onnx/decoder.onnx", **{"onnx/vocoder.onnx": 3})
    goldens = goldens_for(samples, "vocoder")
    assert writer.push("m", folder, goldens=goldens).error.code == "approver_required"
    assert blocking(writer, 2) == {("vocoder", "regression")}
    assert approver.add_goldens("m", 2, goldens).verdict == "passed"
    writer.publish("m", 2, "production")
    assert reasons(writer.publish, "m", 1, "production") == ["breaking_change"]


def test_a_call_that_needs_one_graph_names_the_choices(client, samples, first, tmp_path):
    problems = [
        refusal(client.edit, "m", 1, rename={"x": "z"}),
        refusal(client.edit, "m", 1, rename={"x": "z"}, graph="encodr"),
        refusal(client.explain, "m", 1),
        refusal(client.export, "m", 1),
        refusal(client.session, "m", "production"),
        refusal(client.graph, "m", 1),
        refusal(client.pull_goldens, "m", tmp_path / "goldens.zip"),
        client.add_goldens("m", 1, samples.goldens).error,
        client.push("m", with_decoder(samples, first, 2), rename={"x": "z"}).error,
    ]
    for problem in problems:
        assert "`decoder`, `encoder`" in problem.detail
    assert [version.version for version in client.history("m")] == [1]


def test_cases_for_a_misspelled_graph_are_refused_and_none_is_stored(client, samples, first):
    job = client.push("other", first, goldens=goldens_for(samples, "encoder", "decodr"))
    assert "`decodr/case.npz`" in job.error.detail
    assert client.goldens("other") == []


def test_an_added_graph_escapes_no_withdrawal_but_a_repaired_one_does(inproc, samples):
    writer, approver = inproc.client("ci", "writer"), inproc.client("ana", "approver")
    graphs = {"a.onnx": samples.model(), "b.onnx": samples.model()}
    approver.push("m", export(samples, graphs), goldens="generate")
    approver.withdraw("m", 1, "Wrong answers")
    writer.push("m", export(samples, graphs | {"c.onnx": 1}), goldens="generate")
    assert reasons(writer.publish, "m", 2, "production") == ["withdrawn"]
    assert refusal(approver.approve, "m", 2).code == "self_approval"
    repaired = writer.push("m", export(samples, graphs | {"b.onnx": 1}), publish="production")
    assert repaired.publication.state == "published"


def test_each_graph_is_held_to_its_own_reference(client, samples, first):
    (folder := samples.folder / "reference").mkdir()
    for graph, scale in (("encoder", 1), ("decoder", 3)):
        np.savez(folder / f"{graph}.npz", x=FEED, y=scale * FEED @ WEIGHT)
    assert client.push("m", first, reference=folder).verdict == "failed"
    assert blocking(client, 1) == {("decoder", "reference")}


def test_fit_uses_the_goldens_and_tolerances_of_its_graph(client, first):
    loose = {"tolerances": {"*": {"rtol": 0.05, "atol": 0.05}}}
    client.set_policy("m", {"graphs": {"decoder": loose}})
    job = client.edit("m", 1, [{"op": "to_float16", "fit": True}], graph="decoder")
    assert (job.version, job.verdict) == (2, "passed"), job.error
    steps = {g.name: [step["op"] for step in g.steps] for g in client.version("m", 2).graphs}
    assert steps == {"decoder": ["to_float16"], "encoder": []}
