"""How often `explain` names a damaged node, and the memory that it needs."""

import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks.measuring import megabytes, peak_memory, row
from benchmarks.setups import Fixtures, registry
from tests.support.damage import MODELS, explain_damage

TRIES = 60


def measure_accuracy(fixtures: Fixtures) -> None:
    (folder := fixtures.new()).mkdir()
    for count, places, words in (
        (1, 1, "one damaged weight named first"),
        (2, 3, "two damaged weights named among the first three"),
    ):
        for real in MODELS:
            tries = (explain_damage(real, folder, count, seed) for seed in range(TRIES))
            found = sum(set(damaged) <= set(named[:places]) for damaged, named in tries)
            row(f"`explain`, {real.name}: {words}", f"{found} of {TRIES}")


def measure_memory(fixtures: Fixtures) -> None:
    sample, damaged = fixtures.large, fixtures.new(".onnx")
    model = onnx.load(sample.path)
    weight = model.graph.initializer[40]
    weight.raw_data = (numpy_helper.to_array(weight) * np.float32(1.1)).tobytes()
    onnx.save(model, damaged)
    del model
    with registry(fixtures) as running:
        name, client = running.push(sample), running.client
        client.push(name, damaged)

        def explain() -> None:
            suspects = client.explain(name, 2).result["explanation"]["suspects"]
            assert [suspect["value"] for suspect in suspects] == ["product_40"]

        pid = running.server.pid
        ours, gate = peak_memory(pid, explain), peak_memory(pid, lambda: client.check(name, 2))
    row("`explain`, 1 GB, peak memory", megabytes(ours), f"`check` {megabytes(gate)}")
