"""An edit writes what it changed, and takes the rest of the graph from its parent."""

import random

import onnx
import pytest

from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.graph.reuse import write_reusing
from tests.support.engine import EngineDriver
from tests.support.real_models import REAL_MODELS


def bytes_outside(content, old):
    paths = {extent.path for extent in old.extents}
    return sum(extent.length for extent in content.extents if extent.path not in paths)


def spliced(data, rng, changes, longest):
    for _ in range(changes):
        start = rng.randint(0, len(data))
        removed, added = rng.randint(0, longest), rng.randint(0, longest)
        data = data[:start] + rng.randbytes(added) + data[start + removed :]
    return data


@pytest.mark.parametrize("seed", range(40))
def test_any_change_gives_exactly_the_new_bytes(seed, tmp_path):
    rng = random.Random(seed)
    size = rng.choice([0, 1, 1023, 1024, 1025, 90_000])
    data = rng.choice([rng.randbytes(size), bytes(size), rng.randbytes(7) * (size // 7)])
    new = spliced(data, rng, rng.randrange(8), rng.choice([1, 300, 40_000]))

    assert write_reusing(Content.written([data], tmp_path), new, tmp_path).read() == new


@pytest.mark.parametrize("seed", range(10))
def test_a_few_small_changes_cost_a_few_kilobytes(seed, tmp_path):
    rng = random.Random(seed)
    old = Content.written([data := rng.randbytes(500_000)], tmp_path)

    new = write_reusing(old, spliced(data, rng, changes=5, longest=100), tmp_path)

    assert 0 < bytes_outside(new, old) < 12_000 and len(new.extents) <= 12


@pytest.mark.slow
def test_renaming_an_output_among_thousands_of_nodes_writes_a_few_kilobytes(tmp_path):
    expected = onnx.load(path := REAL_MODELS["piper"].path())
    [output] = expected.graph.output
    driver = EngineDriver(tmp_path, path)

    child = driver.edit({"op": "rename", "names": {output.name: "a_longer_name"}})

    for node in expected.graph.node:
        node.output[:] = ["a_longer_name" if name == output.name else name for name in node.output]
    output.name = "a_longer_name"
    written = Content(child.files["model.onnx"])
    assert written.read() == expected.SerializeToString()
    assert 0 < bytes_outside(written, Content.of(path)) < 10_000
