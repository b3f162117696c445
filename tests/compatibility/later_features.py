"""What a registry stores since format 2, for the next archive in `releases/`."""

import numpy as np
import pandas as pd

from tests.support.models import FEED, WEIGHT
from tests.support.whole_models import export, goldens_for

BAKED_BATCH = "<int64[2] s = {2, 3}> { z = MatMul(x, weight) y = Reshape(z, s) }"


def use_later_features(inproc, samples):
    admin, pipeline = inproc.client("owner", "admin"), inproc.client("trainer", "writer")
    inproc.token("serving", "consumer")

    files = {"onnx/encoder.onnx": 1, "onnx/decoder.onnx": 2, "vocab.txt": "a b"}
    goldens = goldens_for(samples, "encoder", "decoder")
    pipeline.push("whole", export(samples, files), goldens=goldens, publish="canary")
    pipeline.edit("whole", 1, rename={"y": "z"}, graph="decoder", publish="production")
    admin.unpublish("whole", "canary")

    reference = {"x": FEED, "y": FEED @ WEIGHT}
    pipeline.push("probed", samples.model(), goldens=samples.goldens, reference=reference)
    pipeline.push("probed", samples.model(body=BAKED_BATCH))
    pipeline.explain("probed", pipeline.push("probed", samples.model(2)).version)

    rows = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)
    table = pd.DataFrame(rows, columns=["a", "b", "c"])
    table = table.assign(label=(rows @ WEIGHT).argmax(axis=1), region=["north", "south"] * 60)
    rule = {"evaluate": {"accuracy": {"min": 0.9, "max_drop": 0.05}}, "slices": ["region"]}
    admin.set_policy("table", {"tolerances": {"y": rule}, "aliases": {"production": {}}})
    for scale in (1, 2):
        pipeline.push("table", samples.model(scale), goldens=table, publish="production")

    pipeline.push("mistyped", samples.model(), goldens=samples.goldens)
    admin.delete_model("mistyped")
