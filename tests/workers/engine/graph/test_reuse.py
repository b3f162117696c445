"""An edit writes what it changed, and takes the rest of the graph from its parent."""

import random

import onnx
import pytest

from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.graph.reuse import written_over
from tests.support.engine import EngineDriver
from tests.support.real_models import REAL_MODELS


def bytes_outside(content, old):
    paths = {extent.path for extent in old.extents}
    return sum(extent.length for extent in content.extents if extent.path not in paths)


def spliced(data, dice, changes, longest):
    for _ in range(changes):
        start = dice.randint(0, len(data))
        removed, added = dice.randint(0, longest), dice.randint(0, longest)
        data = data[:start] + dice.randbytes(added) + data[start + removed :]
    return data


@pytest.mark.parametrize("seed", range(40))
def test_any_change_gives_exactly_the_new_bytes(seed, tmp_path):
    dice = random.Random(seed)
    size = dice.choice([0, 1, 1023, 1024, 1025, 90_000])
    data = dice.choice([dice.randbytes(size), bytes(size), dice.randbytes(7) * (size // 7)])
    new = spliced(data, dice, dice.randrange(8), dice.choice([1, 300, 40_000]))

    assert written_over(Content.written([data], tmp_path), new, tmp_path).read() == new


@pytest.mark.parametrize("seed", range(10))
def test_a_few_small_changes_cost_a_few_kilobytes(seed, tmp_path):
    dice = random.Random(seed)
    old = Content.written([data := dice.randbytes(500_000)], tmp_path)

    new = written_over(old, spliced(data, dice, changes=5, longest=100), tmp_path)

    assert 0 < bytes_outside(new, old) < 12_000 and len(new.extents) <= 12


def test_renaming_an_output_among_thousands_of_nodes_writes_a_few_kilobytes(tmp_path):
    expected = onnx.load(path := REAL_MODELS["piper"].path())
    [output] = expected.graph.output
    workbench = EngineDriver(tmp_path, path)

    child = workbench.edit({"op": "rename", "names": {output.name: "a_longer_name"}})

    for node in expected.graph.node:
        node.output[:] = ["a_longer_name" if name == output.name else name for name in node.output]
    output.name = "a_longer_name"
    written = Content(child.files["model.onnx"])
    assert written.read() == expected.SerializeToString()
    assert 0 < bytes_outside(written, Content.of(path)) < 10_000
