"""Real models keep their outputs and their metadata through upload, renaming and download."""

import numpy as np
import onnx
import pytest

from tests.support.models import run
from tests.support.real_models import REAL_MODELS


@pytest.mark.parametrize("key", REAL_MODELS)
def test_a_real_model_is_published_under_standard_names(key, client, name, samples, tmp_path):
    original, feed = REAL_MODELS[key].path(), REAL_MODELS[key].feed()
    client.push(name, original)
    assert client.add_goldens(name, 1, samples.npz(**feed)).verdict == "passed"

    job = client.edit(name, 1, standardize=True, publish="production")

    assert job.publication.state == "published", job
    served = client.pull(name, "production", tmp_path)
    before, after = onnx.load(original), onnx.load(served)
    inputs = [value.name for value in before.graph.input]
    expected = run(original, feed)
    actual = run(served, {f"input_{inputs.index(old)}": value for old, value in feed.items()})
    assert list(actual) == [f"output_{index}" for index in range(len(expected))]
    np.testing.assert_equal(list(actual.values()), list(expected.values()))
    for model in (before, after):
        model.ClearField("graph")
    assert after == before
