"""Really trained models, judged as a team would judge its retrains."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn import metrics
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor

from tests.support.cases import floats, parse
from tests.support.engine import EngineDriver
from tests.support.evaluation import entries
from tests.support.files import npz
from tests.support.models import checks_of, run

FEATURES = ["age", "income", "visits", "is_island"]
RULES = {
    "output_probability": {
        "evaluate": {"auc": {"min": 0.8, "max_drop": 0.05}},
        "slices": ["region"],
    },
    "output_label": {"evaluate": {"f1": {"min": 0.4}}},
}


def customers(seed, rows=2000):
    """One in ten churns, and one in twenty lives on the island."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(floats(random.normal(size=(rows, 3))), columns=FEATURES[:3])
    table["region"] = random.choice(["island", "north", "south"], rows, p=[0.05, 0.45, 0.5])
    table["is_island"] = floats(table["region"] == "island")
    risk = 2.5 * table["age"] - 1.5 * table["visits"] + random.logistic(size=rows)
    return table.assign(label=np.where(risk > 4.3, "yes", "no"))


def trained(table, model=None, **options):
    model = RandomForestClassifier(8, max_depth=5, random_state=0) if model is None else model
    features = table[FEATURES].to_numpy()
    exported = to_onnx(model.fit(features, table["label"]), features[:1], options=options or None)
    return model, exported


HELD_OUT = customers(0)


@pytest.fixture
def churn(inproc, saved):
    """A client whose model `churn` serves a sound forest."""
    client = inproc.client()
    client.set_policy("churn", {"tolerances": RULES})
    model = saved(trained(customers(1, 4000))[1])
    job = client.push("churn", model, goldens=HELD_OUT, publish="production")
    assert job.publication.state == "published", checks_of(client, job)["regression"].message
    assert "golden_quality" not in checks_of(client, job)
    return client


def test_a_model_trained_on_noise_passes_accuracy_with_a_warning_and_fails_auc(churn, saved):
    table = customers(2, 4000)
    forest, noise = trained(
        table.assign(label=np.random.default_rng(0).permutation(table["label"]))
    )
    job = churn.push("churn", saved(noise), publish="production")
    assert (job.verdict, job.publication.state) == ("failed", "refused")

    features, churned = HELD_OUT[FEATURES].to_numpy(), HELD_OUT["label"] == "yes"
    found = entries(checks_of(churn, job)["regression"])
    auc = metrics.roc_auc_score(churned, forest.predict_proba(features)[:, 1])
    assert found["auc", None] == pytest.approx(auc, abs=1e-3)
    assert found["f1", None] == metrics.f1_score(churned, forest.predict(features) == "yes")

    churn.set_policy("churn", {"tolerances": {"*": {"min_accuracy": 0.85}}})
    checks = checks_of(churn, churn.check("churn", job.version))
    assert checks["regression"].outcome == "pass"
    assert "by always answering `no`" in checks["golden_quality"].message


def test_a_model_that_collapses_on_one_region_fails_there(churn, saved):
    table = customers(2, 4000)
    table.loc[table["region"] == "island", ["age", "visits"]] *= -1  # a fault in one source
    forest = RandomForestClassifier(8, max_depth=6, max_features=None, random_state=0)
    table = pd.concat([table, *[table[table["region"] == "island"]] * 4])
    job = churn.push("churn", saved(trained(table, forest)[1]), publish="production")
    check = checks_of(churn, job)["regression"]
    failed = [key for key, outcome in entries(check, "outcome").items() if outcome == "fail"]
    assert (job.verdict, failed) == ("failed", [("auc", "region=island")])
    assert check.message.startswith("Output `output_probability` has an AUC of 0.")
    assert "on `region=island`" in check.message
    assert "onnxgate explain" not in check.message


def test_an_output_that_the_policy_forgot_is_named_as_such(tmp_path):
    driver = EngineDriver(tmp_path, trained(customers(1))[1])
    driver.send(HELD_OUT.to_parquet())
    rules = {"output_probability": RULES["output_probability"]}
    message = driver.check("regression", driver.upload(trained(customers(2))[1]), rules).message
    assert "The policy has no rule for `output_label`" in message
    assert "record new goldens" not in message


def test_predict_proba_is_a_reference_for_a_zipmap(inproc, saved):
    (forest, exported), x = trained(customers(1)), HELD_OUT[FEATURES][:20].to_numpy()
    client, model, scores = inproc.client(), saved(exported), forest.predict_proba(x)

    def push(given):
        reference = {"X": x, "output_probability": given}
        return client.push("m", model, goldens={"X": x}, reference=reference)

    assert "a column for each of the classes `no`, `yes`" in push(scores[:, 1]).error.detail
    assert checks_of(client, push(scores))["reference"].outcome == "pass"
    assert checks_of(client, push(scores[:, ::-1]))["reference"].outcome == "fail"


def test_twenty_sound_retrains_pass_with_a_slice_of_a_hundred_rows(tmp_path):
    """The limits on slices are tight enough for noise to exceed them."""
    limits = {"auc": {"max_drop": 0.02}, "accuracy": {"max_drop": 0.02}, "f1": {"max_drop": 0.1}}
    tolerances = {
        "*": {"evaluate": limits, "slices": ["region"]},
        "output_label": RULES["output_label"],
    }
    driver = EngineDriver(tmp_path, trained(customers(1), LogisticRegression())[1])
    driver.send(HELD_OUT.to_parquet())
    published, outcomes = driver.first, []
    for seed in range(100, 120):
        retrained = driver.upload(trained(customers(seed, 3000), LogisticRegression())[1])
        check = driver.check("regression", retrained, tolerances, published)
        assert check.outcome == "pass", check.message
        published = retrained
        outcomes += entries(check, "outcome").values()
    assert "warn" in outcomes


@pytest.mark.parametrize("classes", [["no", "yes"], [-1, 1], [1, 2]])
def test_a_tensor_of_scores_takes_its_classes_from_the_graph(tmp_path, classes):
    table = customers(1)
    table["label"] = np.array(classes)[(table["label"] == "yes").astype(int)]
    model, exported = trained(table, LogisticRegression(), zipmap=False)
    features, labels = table[FEATURES].to_numpy(), np.array(table["label"].tolist())
    driver = EngineDriver(tmp_path, exported)
    driver.send(npz({"X": features, "labels": labels}))
    check = driver.check(
        "regression", None, {"probabilities": {"evaluate": {"log_loss": {"max": 1}}}}
    )
    loss = metrics.log_loss(labels, model.predict_proba(features))
    assert entries(check)["log_loss", None] == pytest.approx(loss, rel=1e-5)


def test_a_regressor_is_judged_by_its_rmse_beside_the_published_one(tmp_path):
    def prices(seed):
        table = customers(seed, 600)
        return table.assign(label=10 * table["age"] + table["income"] ** 2)

    test = prices(0)
    fitted = [
        trained(prices(seed), GradientBoostingRegressor(n_estimators=trees, random_state=0))
        for seed, trees in ((1, 40), (2, 40), (3, 10))
    ]
    driver = EngineDriver(tmp_path, fitted[0][1])
    driver.send(npz({"X": test[FEATURES].to_numpy(), "labels": test["label"].to_numpy()}))
    rules = {"variable": {"evaluate": {"rmse": {"max_increase": 0.5}}}}
    for (model, exported), outcome in zip(fitted[1:], ("pass", "fail"), strict=True):
        check = driver.check("regression", driver.upload(exported), rules, driver.first)
        rmse = metrics.root_mean_squared_error(
            test["label"], model.predict(test[FEATURES].to_numpy())
        )
        assert (check.outcome, entries(check)) == (
            outcome,
            {("rmse", None): pytest.approx(rmse, 1e-4)},
        )


CELL, GRID = 8, 4


def cells(seed, count):
    """Cells that may hold a bright or a dark rectangle, and [is there, is bright, corners]."""
    random = np.random.default_rng(seed)
    pixels, targets = random.normal(0, 0.05, (count, CELL, CELL)), np.zeros((count, 6))
    for cell in np.flatnonzero(random.random(count) < 0.4):
        (left, top), (right, bottom) = random.integers(0, 3, 2), random.integers(6, 9, 2)
        bright = random.integers(2)
        pixels[cell, top:bottom, left:right] += 1 if bright else -1
        targets[cell] = 1, bright, *np.array([left, top, right, bottom]) / CELL
    return floats(pixels), targets


def detector(seed, *, blind=False):
    """A network that is trained on single cells, followed by non-maximum suppression."""
    pixels, targets = cells(seed, 3000)
    network = MLPRegressor(hidden_layer_sizes=(32,), learning_rate_init=0.01, random_state=seed)
    network.fit(pixels.reshape(len(pixels), -1), targets * (not blind))
    rows, columns = np.divmod(np.arange(GRID * GRID), GRID)
    weights = {
        **dict(zip(("w0", "w1"), map(floats, network.coefs_), strict=True)),
        **dict(zip(("b0", "b1"), map(floats, network.intercepts_), strict=True)),
        "origins": floats(np.stack([columns, rows] * 2, axis=1)),
        "half": floats(0.5),
        "tiled": np.array([GRID, CELL, GRID, CELL]),
        "flat": np.array([-1, CELL * CELL]),
        "parts": np.array([1, 1, 4]),
        "one_image": np.array([1, -1, 4]),
        "one_class": np.array([1, 1, -1]),
        "vector": np.array([-1]),
        "most": np.array(100),
        "third": np.array(2),
    }
    return parse(
        """(float[1,1,32,32] image) => (float[K,4] boxes, float[K] scores, int64[K] labels) {
            tiles = Reshape(image, tiled)
            ordered = Transpose<perm=[0,2,1,3]>(tiles)
            patches = Reshape(ordered, flat)
            h0 = MatMul(patches, w0)  h1 = Add(h0, b0)  h2 = Relu(h1)
            h3 = MatMul(h2, w1)  head = Add(h3, b1)
            objectness, brightness, corners = Split<axis=1>(head, parts)
            placed = Add(corners, origins)
            nms_boxes = Reshape(placed, one_image)  nms_scores = Reshape(objectness, one_class)
            selected = NonMaxSuppression(nms_boxes, nms_scores, most, half, half)
            kept = Gather<axis=1>(selected, third)
            boxes = Gather(placed, kept)
            all_scores = Reshape(objectness, vector)  scores = Gather(all_scores, kept)
            all_classes = Reshape(brightness, vector)  kept_classes = Gather(all_classes, kept)
            is_bright = Greater(kept_classes, half)  labels = Cast<to=7>(is_bright)
        }""",
        weights=weights,
    )


def test_an_int8_or_retrained_detector_passes_and_one_that_finds_nothing_fails(inproc, saved):
    tiles = cells(0, 12 * GRID * GRID)[0].reshape(12, GRID, GRID, CELL, CELL)
    images = [{"image": each.transpose(0, 2, 1, 3).reshape(1, 1, 32, 32)} for each in tiles]
    client, first = inproc.client(), saved(detector(1))
    rule = {"scores": "scores", "classes": "labels", "min_iou": 0.5, "min_match": 0.9}
    client.set_policy("finder", {"tolerances": {"boxes": {"detections": rule}}})
    assert client.push("finder", first, goldens=images, publish="production").verdict == "passed"

    int8 = client.edit("finder", 1, [{"op": "quantize_dynamic"}])
    assert int8.verdict == "passed", checks_of(client, int8)
    assert client.push("finder", saved(detector(2))).verdict == "passed"
    blind = client.push("finder", saved(detector(3, blind=True)))
    assert blind.verdict == "failed"
    expected = sum(len(run(first, image)["boxes"]) for image in images)
    assert expected > 50
    assert f"finds 0 of the {expected} expected" in checks_of(client, blind)["regression"].message

    client.set_policy("finder", {"tolerances": {"*": {"atol": 0.5}}})  # the order did change
    assert checks_of(client, client.check("finder", int8.version))["regression"].outcome == "fail"
