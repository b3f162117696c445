"""What the registry records of `fit` and `quantize_static`."""

import numpy as np

from tests.support.layers import X, layers
from tests.support.models import checks_of
from tests.support.released_client import read_everything, released_client

QUANTIZE = {"op": "quantize_dynamic", "fit": True}


def test_a_version_records_the_plain_step_that_fit_chose(inproc, samples):
    client = inproc.client()
    client.push("m", samples.save(layers()), goldens=samples.npz(x=X))
    client.set_policy("m", {"tolerances": {"y": {"min_cosine": 0.999}}})
    failed = client.edit("m", 1, [{"op": "quantize_dynamic"}])
    assert checks_of(client, failed)["regression"].message.endswith("`onnxgate explain m:2`.")
    assert client.explain("m", 2).result["explanation"]["suspects"][0]["control_node"] == "third"

    job = client.edit("m", 1, [QUANTIZE])
    version = client.version("m", job.version)
    assert (job.version, version.status) == (3, "passed")
    assert version.steps == [
        {"op": "quantize_dynamic", "keep_nodes": ["third"], "per_channel": True}
    ]
    assert job.result["notes"] == version.notes
    assert [client.edit("m", 1, steps).version for steps in (version.steps, [QUANTIZE])] == [3, 3]

    client.set_policy("m", {"tolerances": {"y": {"min_cosine": 0}}})
    assert client.edit("m", 1, [QUANTIZE]).version == 2
    read_everything(released_client(inproc))


def test_static_quantization_is_calibrated_again_when_the_goldens_change(inproc, samples):
    client, steps = inproc.client(), [{"op": "quantize_static"}]
    client.push("m", samples.save(layers()), goldens=samples.npz(x=X))
    assert [client.edit("m", 1, steps).version for _ in range(2)] == [2, 2]
    client.add_goldens("m", 1, samples.npz(x=X * np.float32(3)), append=True)
    assert client.edit("m", 1, steps).version == 3
