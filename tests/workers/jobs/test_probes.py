"""The check `probes` in a registry: its controls, its edits, and what it keeps."""

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from onnxgate.domain.errors import Problem
from onnxgate.domain.probes import ProbeDetails
from onnxgate_workers.local import edit
from tests.support.cases import parse
from tests.support.graph_faults import at_input, ints
from tests.support.models import WEIGHT, checks_of
from tests.support.real_models import REAL_MODELS

BAKED = "<int64[2] s = {2, 3}> { z = MatMul(x, weight) y = Reshape(z, s) }"
CLIPPED = "<float top = {7}> { z = MatMul(x, weight) y = Min(z, top) }"
COSINE = {"tolerances": {"*": {"min_cosine": 0.99}}}


@pytest.fixture
def client(inproc):
    return inproc.client()


def probes(client, job):
    check = checks_of(client, job)["probes"]
    return check, ProbeDetails.model_validate(check.details)


def controls(client, job):
    return [each.control for each in probes(client, job)[1].coverage]


def test_a_fault_that_the_goldens_hide_is_not_published_and_becomes_a_golden_case(client, samples):
    client.push("m", samples.model(), goldens=samples.goldens, publish="production")
    job = client.push("m", samples.model(body=BAKED), publish="production")
    check, found = probes(client, job)
    assert (job.verdict, client.model("m").aliases) == ("failed", {"production": 1})
    assert checks_of(client, job)["regression"].outcome == "pass"

    source = f"probe:{found.failures[0].id}"
    assert f"`onnxgate goldens add m:1 {source} --append`" in check.message
    assert client.add_goldens("m", 1, source, append=True).result["goldens"]["cases"] == 2
    assert checks_of(client, client.check("m", 2))["regression"].outcome == "fail"
    with pytest.raises(Problem, match="holds no probe `0000`"):
        client.add_goldens("m", 1, "probe:0000", append=True)


def test_a_policy_can_make_the_probes_only_warn(client, samples):
    client.set_policy("m", {"checks": {"probes": {"severity": "warn"}}})
    client.push("m", samples.model(), goldens=samples.goldens)
    job = client.push("m", samples.model(body=BAKED), steps=[{"op": "standardize_names"}])
    assert (job.verdict, probes(client, job)[0].outcome) == ("passed", "warn")


@pytest.mark.parametrize("body", [BAKED, CLIPPED])
@pytest.mark.parametrize("stale", [False, True])
def test_no_chain_of_edits_makes_a_blocked_version_pass(client, samples, body, stale):
    client.set_policy("m", COSINE)
    client.push("m", samples.model(), goldens=samples.goldens)
    job = client.push("m", samples.model(body=body))
    steps = ["standardize_names", "to_float16", "infer_shapes", "unique_node_names"]
    for number, op in enumerate(steps):
        assert job.verdict == "failed", (op, probes(client, job)[0].message)
        if stale:
            client.set_policy("m", {"tolerances": {"*": {"min_cosine": 0.98 - number / 100}}})
        job = client.edit("m", job.version, [{"op": op}])
    assert (job.verdict, client.check("m", job.version).verdict) == ("failed", "failed")


def test_an_edit_that_repairs_the_fault_passes(client, samples):
    client.push("m", samples.model(), goldens=samples.goldens)
    baked, clipped = (client.push("m", samples.model(body=b)).version for b in (BAKED, CLIPPED))
    declared = client.edit("m", baked, [{"op": "set_shapes", "shapes": {"x": [2, 3]}}])
    assert declared.verdict == "passed"
    for top, verdict in ((8, "failed"), (1e30, "passed")):
        step = {"op": "set_initializer", "name": "top", "values": top}
        assert client.edit("m", clipped, [step]).verdict == verdict


def test_surgery_may_change_values_that_the_goldens_miss(client, samples):
    client.push("m", samples.model(body=CLIPPED), goldens=samples.goldens)
    job = client.edit("m", 1, [{"op": "set_initializer", "name": "top", "values": 1e30}])
    renamed = client.edit("m", job.version, standardize=True)
    assert (job.verdict, client.check("m", renamed.version).verdict) == ("passed", "passed")


def test_a_rename_inherits_the_result_of_its_parent(client, samples):
    client.push("m", samples.model(), goldens=samples.goldens)
    upload = client.push("m", samples.model())
    _, found = probes(client, client.edit("m", 2, standardize=True))
    assert found == probes(client, upload)[1].model_copy(update={"inherited_from": 2})


def test_the_control_is_the_recorded_version_and_else_the_last_published(client, samples):
    assert controls(client, client.push("m", samples.model(), goldens=samples.goldens)) == [None]
    client.push("m", samples.model(), publish="production")
    assert controls(client, client.push("m", samples.model())) == [1]
    assert controls(
        client, client.edit("m", 3, [{"op": "infer_shapes"}, {"op": "to_float16"}])
    ) == [3, 1]
    client.delete_version("m", 1)
    assert controls(client, client.push("m", samples.model())) == [2]


def test_new_goldens_accept_new_values_but_no_crash(client, samples):
    client.push("m", samples.model(), goldens=samples.goldens, publish="production")
    for body, verdict in ((CLIPPED, "passed"), (BAKED, "failed")):
        job = client.push("m", samples.model(body=body))
        assert job.verdict == "failed"
        assert client.rerecord_goldens("m", job.version).verdict == verdict


def test_a_probe_that_ends_the_process_is_a_finding_only_in_the_candidate(client, samples):
    """With three rows, the lowest integer is divided by -1."""

    def version(divisor):
        constants = f"int64[1] low = {{{-(2**63)}}}, int64[1] three = {{3}}, int64[1] one = {{1}}"
        body = f"""<{constants}, int64[1] divisor = {{{divisor}}}> {{
            rows = Shape<end=1>(x) hit = Equal(rows, three) by = Where(hit, divisor, one)
            quotient = Div(low, by) none = Sub(quotient, quotient) zero = Cast<to=1>(none)
            y = Add(x, zero) }}"""
        return samples.model(body=body)

    client.push("m", version(1), goldens=samples.goldens)
    check, _ = probes(client, client.push("m", version(-1)))
    assert (check.outcome, "crashed its process" in check.message) == ("fail", True)
    client.push("other", version(-1), goldens=samples.goldens)
    assert client.push("other", version(1)).verdict == "passed"


def test_an_edit_that_is_wrong_beyond_the_goldens_leaves_no_file(samples, tmp_path, monkeypatch):
    from onnxgate.domain.steps import Simplify
    from onnxgate_workers.engine.steps import STEPS

    bake = at_input("x", "y = Reshape(x, s)", s=ints(2, 3))
    monkeypatch.setitem(STEPS, Simplify, lambda edit, step: bake(edit.model.proto))
    with pytest.raises(Problem, match=r"float32\[3, 3\].*this version fails"):
        edit(samples.model(), [{"op": "simplify"}], tmp_path / "out.onnx", goldens=samples.goldens)
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_really_retrained_classifiers_pass_until_their_samples_mix(client, samples):
    features, labels = load_digits(return_X_y=True)
    features = features.astype(np.float32)

    def trained(classifier, rows):
        classifier.fit(features[rows], labels[rows])
        return to_onnx(classifier, features[:1], options={"zipmap": False}, target_opset=17)

    client.set_policy("m", {"tolerances": {"*": {"min_accuracy": 0.7}}})
    files = [
        samples.npz(X=features[row : row + 1], labels=labels[row : row + 1])
        for row in range(1790, 1797)
    ]
    (folder := samples.folder / "cases").mkdir()
    for file in files:
        file.rename(folder / file.name)
    first = trained(MLPClassifier(random_state=0, max_iter=40), slice(900))
    client.push("m", samples.save(first), goldens=folder, publish="production")
    for classifier in (
        MLPClassifier(random_state=1, max_iter=40),
        RandomForestClassifier(20, random_state=0),
    ):
        model = trained(classifier, slice(600, 1700))
        job = client.push("m", samples.save(model))
        assert (job.verdict, probes(client, job)[0].outcome) == ("passed", "pass")
        at_input("X", "mean = ReduceMean<axes=[0]>(x) y = Mean(x, mean)")(model)
        _, found = probes(client, client.push("m", samples.save(model)))
        assert [each.kind for each in found.failures] == ["mixing"]


def test_a_retrained_model_can_come_with_its_own_expected_outputs(client, samples):
    """The two trees agree on the first cases, from which the probes start."""
    features = np.arange(20, dtype=np.float32)[:, None]
    for threshold in (15, 17):
        labels = (features[:, 0] > threshold).astype(np.int64)
        tree = DecisionTreeClassifier().fit(features, labels)
        model = to_onnx(tree, features[:1], options={"zipmap": False}, target_opset=17)
        cases = [{"X": row[None] + 8, "label": tree.predict(row[None] + 8)} for row in features]
        cases = [*cases[:5], *cases[:3:-1]]
        job = client.push(
            "m", samples.save(model), goldens=cases, replace_goldens=True, publish="production"
        )
        assert job.verdict == "passed", probes(client, job)[0].message
    assert [each.values_compared for each in probes(client, job)[1].coverage] == [False]


def test_a_retrained_encoder_may_lose_a_category_of_one_column(client, samples):
    client.set_policy("m", {"tolerances": {"*": {"min_accuracy": 0.5}}})
    goldens = [{"X": np.array([["de", "de"]]), "labels": ints(0)}]
    for country in ("it", "es"):
        rows = np.array([["de", "de"], [country, "it"]])
        pipeline = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(rows, [0, 1])
        model = to_onnx(pipeline, rows[:1], options={"zipmap": False}, target_opset=17)
        job = client.push("m", samples.save(model), goldens=goldens, publish="production")
    assert (job.verdict, probes(client, job)[0].outcome) == ("passed", "warn")


def with_metadata(model, **entries):
    onnx.helper.set_model_props(model, entries)
    return model


def breaks(client, job):
    return [reason.detail for reason in job.publication.reasons if reason.code == "breaking_change"]


@pytest.mark.parametrize(
    ("name", "key"), [("ocr_recognizer", "character"), ("ocr_classifier", "labels")]
)
def test_a_table_in_the_metadata_cannot_be_dropped_or_reordered(client, samples, name, key):
    real = REAL_MODELS[name]
    model = onnx.load(real.path())
    table = next((each.value for each in model.metadata_props if each.key == key), "0\n180")
    first, second, rest = [*table.split("\n", 2), ""][:3]
    client.set_policy("m", {"checks": {"probes": {"max_seconds": 0.2}}})

    def push(**entries):
        file = samples.save(with_metadata(model, **entries))
        return client.push("m", file, goldens=samples.npz(**real.feed()), publish="production")

    assert push(**{key: table}).publication.state == "published"
    assert "is removed" in breaks(client, push())[0]
    assert "another order" in breaks(client, push(**{key: f"{second}\n{first}\n{rest}"}))[0]
    assert push(**{key: table, "date": "Dec 26, 2026"}).publication.state == "published"


def test_the_contract_can_name_metadata_and_a_smaller_index_table_breaks_callers(client, samples):
    def version(rows, **entries):
        model = parse(
            "(int64[N] ids) => (float[N,3] y) { y = Gather(w, ids) }",
            weights={"w": np.resize(WEIGHT, (rows, 3))},
        )
        return samples.save(with_metadata(model, **entries))

    policy = {"contract": {"metadata": ["mean*"]}, "tolerances": {"*": {"min_metrics": {"auc": 0}}}}
    client.set_policy("m", policy)
    options = {
        "metrics": {"auc": 1},
        "goldens": samples.npz(ids=ints(0, 1)),
        "publish": "production",
    }
    client.push("m", version(9, mean="0.5"), **options)
    assert "`mean`" in breaks(client, client.push("m", version(9, mean="0.4"), **options))[0]
    job = client.push("m", version(6, mean="0.5"), **options)
    assert (job.verdict, "6 rows" in breaks(client, job)[0]) == ("passed", True)
