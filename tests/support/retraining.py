"""A model of 4 MiB with an embedding table, and the ways in which training changes it."""

import numpy as np
import onnx

from tests.support.cases import parse
from tests.support.models import WEIGHT

ROWS, ROW_BYTES, LAYERS, LAYER_BYTES = 1536, 1536, 7, 2**18
SIZE = ROWS * ROW_BYTES + LAYERS * LAYER_BYTES
#: How `onnx.save` can store the weights.
SAVING = {
    "inline": {},
    "one data file": {"save_as_external_data": True, "location": "weights.bin"},
    "a file per tensor": {"save_as_external_data": True, "all_tensors_to_one_file": False},
}


def trained(samples, seed=0, *, layers=(), rows=0, added_rows=0, producer="", saving="inline"):
    """`y = x @ WEIGHT` with ballast. Some `layers` and scattered `rows` differ from the seed's."""

    def values(count, *key):
        return np.random.default_rng([seed, *key]).random((count, ROW_BYTES // 4), np.float32)

    table = np.concatenate([values(ROWS, 100), values(added_rows, 101)])
    table[np.random.default_rng(0).choice(ROWS, rows, replace=False)] += 1
    ballast = {"table": table} | {
        f"layer{n}": values(200, n, n in layers).ravel()[: LAYER_BYTES // 4] for n in range(LAYERS)
    }
    maxima = " ".join(f"max_{name} = ReduceMax <keepdims = 0> ({name})" for name in ballast)
    model = parse(
        f"""(float[N,3] x) => (float[N,3] y) {{
            {maxima}
            total = Sum({", ".join(f"max_{name}" for name in ballast)})
            zero = Sub(total, total)
            product = MatMul(x, weight)
            y = Add(product, zero)
        }}""",
        weights={"weight": WEIGHT, **ballast},
    )
    model.producer_name = producer
    (folder := samples.folder / f"trained_{len(list(samples.folder.iterdir()))}").mkdir()
    onnx.save(model, folder / "model.onnx", **SAVING[saving])
    return folder / "model.onnx"
