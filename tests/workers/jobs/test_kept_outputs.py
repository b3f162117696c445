"""A baseline's outputs on a golden revision are computed once, and give the figures of a run."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

from onnxgate_workers.jobs.attempt import Attempt
from tests.support.cases import parse
from tests.support.models import checks_of
from tests.support.storage import flipped, stored_files

X = np.random.default_rng(0).normal(size=400).astype(np.float32)
POLICY = {"tolerances": {"*": {"evaluate": {"mae": {"max_increase": 0.2}}}}}


@pytest.fixture
def client(inproc):
    client = inproc.client()
    client.set_policy("m", POLICY)
    return client


@pytest.fixture
def baseline_runs(monkeypatch):
    """The number of each version that the sandbox loads as a baseline."""
    stages = []
    monkeypatch.setattr(Attempt, "_set_stage", lambda _, stage: stages.append(stage))

    def since_last_asked():
        found = {int(s.split()[-1]) for s in stages if s.startswith("Running version")}
        stages.clear()
        return found

    return since_last_asked


def table(folder, values=X):
    """The right answer is the input."""
    rows = "".join(f"{value},{value}\n" for value in values)
    (path := folder / "table.csv").write_text(f"x,label\n{rows}")
    return path


def push(client, samples, slope, **options):
    text = "(float[N,1] x) => (float[N,1] y) { y = Mul(x, slope) }"
    model = samples.save(parse(text, weights={"slope": np.float32([slope])}))
    return client.push("m", model, **options)


def baseline_error(client, job):
    [entry] = checks_of(client, job)["regression"].details["evaluation"]
    return entry["baseline"]


def error_of(slope, values=X):
    return pytest.approx(np.abs(values * slope - values).mean(), rel=1e-4)


def kept_blobs(inproc):
    files = stored_files(inproc.registry.settings.data_dir)
    return [f for f in files if b"test_data_set_1/" in f.read_bytes()]


def test_a_version_that_its_push_published_never_runs_as_a_baseline(
    client, samples, tmp_path, baseline_runs
):
    push(client, samples, 1.1, goldens=table(tmp_path), publish="production")
    second = push(client, samples, 1.2, publish="production")
    third = push(client, samples, 2, publish="production")

    assert (second.verdict, baseline_error(client, second)) == ("passed", error_of(1.1))
    assert (third.verdict, baseline_error(client, third)) == ("failed", error_of(1.2))
    assert baseline_runs() == set()


def test_a_baseline_runs_once_on_each_golden_revision(client, samples, tmp_path, baseline_runs):
    push(client, samples, 1.1, goldens=table(tmp_path))
    client.publish("m", 1, "production")
    for slope, values in ((1.2, X), (1.21, 1.5 * X)):
        first = push(client, samples, slope, goldens=table(tmp_path, values), replace_goldens=True)
        assert (baseline_error(client, first), baseline_runs()) == (error_of(1.1, values), {1})
        again = push(client, samples, slope + 0.05)
        assert (baseline_error(client, again), baseline_runs()) == (error_of(1.1, values), set())


def test_a_baseline_runs_again_in_another_runtime(client, samples, tmp_path, baseline_runs):
    push(client, samples, 1.1, goldens=table(tmp_path), publish="production")
    client.set_policy("m", POLICY | {"runtime": {"provider_options": {"use_arena": "0"}}})
    assert (push(client, samples, 1.2).verdict, baseline_runs()) == ("passed", {1})


def test_a_renamed_version_shares_the_outputs_of_its_parent(
    inproc, client, samples, tmp_path, baseline_runs
):
    options = {"rename": {"x": "feature", "y": "price"}, "publish": "production"}
    push(client, samples, 1.1, goldens=table(tmp_path), **options)
    assert len(kept_blobs(inproc)) == 1
    job = push(client, samples, 1.2, **options)
    assert (baseline_error(client, job), baseline_runs()) == (error_of(1.1), set())


def test_damaged_outputs_are_computed_again(inproc, client, samples, tmp_path, baseline_runs):
    push(client, samples, 1.1, goldens=table(tmp_path), publish="production")
    [blob] = kept_blobs(inproc)
    blob.chmod(0o644)
    blob.write_bytes(flipped(blob.read_bytes(), blob.stat().st_size // 2))
    job = push(client, samples, 1.2)
    assert (baseline_error(client, job), baseline_runs()) == (error_of(1.1), {1})
    assert (push(client, samples, 1.25).verdict, baseline_runs()) == ("passed", set())


def test_nothing_is_kept_for_a_version_that_is_no_baseline(inproc, client, samples, tmp_path):
    push(client, samples, 1.1, goldens=table(tmp_path))
    assert kept_blobs(inproc) == []


def test_a_classifier_gets_the_same_report_from_kept_outputs_as_from_a_run(
    client, samples, baseline_runs
):
    features = np.random.default_rng(0).normal(size=(400, 2)).astype(np.float32)
    labels = np.array(["yes", "no", "maybe"])[np.digitize(features.sum(axis=1), [-1, 1])]
    table = pd.DataFrame(features, columns=["a", "b"]).assign(label=labels)
    limits = {"auc": {"max_drop": 0.5}, "f1": {"max_drop": 0.5}}
    client.set_policy("m", {"tolerances": {"output_probability": {"evaluate": limits}}})
    for rows in (400, 20):
        classifier = LogisticRegression().fit(features[:rows], labels[:rows])
        client.push("m", samples.save(to_onnx(classifier, features[:1])), goldens=table)
    client.publish("m", 1, "production")

    ran = checks_of(client, client.check("m", 2))["regression"]
    assert baseline_runs() == {1}
    assert ran.details["outputs"]["output_probability"]["right_to_wrong"] > 0
    assert (checks_of(client, client.check("m", 2))["regression"], baseline_runs()) == (ran, set())
