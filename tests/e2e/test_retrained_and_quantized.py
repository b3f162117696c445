"""Models that really changed: retrained, and quantized."""

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from tests.support.models import checks_of, run
from tests.support.real_models import REAL_MODELS

WEEKLY_POLICY = """
tolerances:
  "*": {min_accuracy: 0.85, max_accuracy_drop: 0.02}
"""


def test_one_weekly_command_publishes_a_retrained_classifier_and_blocks_a_damaged_one(
    cli, client, name, tmp_path
):
    images, digits = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(digits))
    images, digits = images[order].astype(np.float32) / 16, digits[order]
    np.savez(tmp_path / "holdout.npz", X=images[-400:], labels=digits[-400:])
    client.set_policy(name, WEEKLY_POLICY.encode())

    def weekly(examples, damage=0.0):
        classifier = LogisticRegression(max_iter=300).fit(images[:examples], digits[:examples])
        classifier.coef_[3] *= 1 - damage
        onnx.save(to_onnx(classifier, images[:1], target_opset=17), tmp_path / "digits.onnx")
        command = ["push", name, "digits.onnx", "--goldens", "holdout.npz", "--standardize"]
        done = cli(*command, "--publish", "production", cwd=tmp_path)
        return done, classifier.score(images[-400:], digits[-400:])

    (first, _), (second, accuracy) = weekly(400), weekly(1300)
    damaged, damaged_accuracy = weekly(1300, damage=0.9)

    assert [done.returncode for done in (first, second, damaged)] == [0, 0, 1], damaged.stdout
    assert 0.85 < damaged_accuracy < accuracy - 0.02, "only the relative rule can have caught it"
    assert (
        f"accuracy of {damaged_accuracy:.4g}, against the published {accuracy:.4g}"
        in damaged.stdout
    )
    assert client.resolve(name, "production").version == 4


def test_quantized_minilm_fails_by_default_and_passes_the_cosine_that_its_report_shows(
    client, name, samples
):
    exact, quantized = REAL_MODELS["minilm"], REAL_MODELS["minilm_quantized"]
    goldens = samples.npz(**exact.feed())
    client.push(name, exact.path(), goldens=goldens, publish="production")

    job = client.push(name, quantized.path(), goldens=goldens, publish="production")

    assert job.verdict == "failed"
    figures = checks_of(client, job)["regression"].details["outputs"]["last_hidden_state"]
    a, b = (run(m.path(), m.feed())["last_hidden_state"].ravel() for m in (exact, quantized))
    assert figures["min_cosine"] == pytest.approx(
        a @ b / np.linalg.norm(a) / np.linalg.norm(b), 1e-5
    )
    for margin, verdict in ((0.001, "failed"), (-0.005, "passed")):
        floor = figures["min_cosine"] + margin
        client.set_policy(name, {"tolerances": {"last_hidden_state": {"min_cosine": floor}}})
        assert client.check(name, 2, publish="production").verdict == verdict
    assert client.resolve(name, "production").version == 2
