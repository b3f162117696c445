import importlib
import sys

import numpy as np
import pytest

from tests.workers.engine.pytorch.models import one_node, parse, refusal, runner

pytest.importorskip("torch", reason="needs the `torch` extra")

from onnxgate_workers.engine.pytorch import table
from onnxgate_workers.engine.pytorch.definitions import Definitions

X = np.float32([1, -2])

PLUGIN = """
import math

import numpy
import torch

from onnxgate_workers.engine.pytorch.table import register

TURN = 2 * math.pi


def turns(x):
    return x * TURN


def spin(x, *, times: int = 1, label: str = ""):
    return turns(x) * times + len(label)


def halves(x) -> tuple[torch.Tensor, torch.Tensor]:
    return x[:1], x[1:]


def needs_numpy(x):
    return torch.from_numpy(numpy.sin(x.numpy()))


def install():
    register("Spin", spin, domain="acme", since=2)
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "acme_converters.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(table, "_registered", {})
    table._load_plugins.cache_clear()
    yield importlib.import_module("acme_converters")
    del sys.modules["acme_converters"]
    table._load_plugins.cache_clear()


def spinning(attributes="times = 3", opset=2):
    text = f"g (float[2] x) => (float[2] y) {{ y = acme.Spin <{attributes}> (x) }}"
    return parse(text, f'"": 18, "acme": {opset}')


def test_an_installed_entry_point_adds_a_converter(plugin, tmp_path):
    metadata = tmp_path / "acme-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    entry = "[onnxgate.pytorch_converters]\nacme = acme_converters:install\n"
    (metadata / "entry_points.txt").write_text(entry)
    importlib.invalidate_caches()

    np.testing.assert_allclose(runner(spinning(), tmp_path)([X]), [6 * np.pi * X], rtol=1e-6)
    assert "acme_converters" not in (tmp_path / "unpacked" / "model.py").read_text()


def test_a_converter_applies_only_from_its_opset_and_for_its_attributes(plugin, tmp_path):
    plugin.install()
    assert "acme.Spin at opset 1" in refusal(spinning(opset=1), tmp_path)
    assert "acme.Spin with attribute `wobble`" in refusal(spinning("wobble = 1"), tmp_path)


def test_a_string_attribute_stays_a_string(plugin, tmp_path):
    plugin.install()
    label = '\')\nraise SystemExit("权重") # \\'
    model = spinning('label = "placeholder"')
    model.graph.node[0].attribute[0].s = label.encode()
    np.testing.assert_array_equal(runner(model, tmp_path)([X * 0]), [[len(label)] * 2])


def test_a_registered_converter_goes_before_the_built_in_one(plugin, tmp_path):
    table.register("Relu", plugin.turns)
    (y,) = runner(one_node("Relu", {"x": X}), tmp_path)([X])
    np.testing.assert_allclose(y, 2 * np.pi * X, rtol=1e-6)


def test_a_converter_that_returns_a_tuple_fills_several_outputs(plugin, tmp_path):
    table.register("Halves", plugin.halves, domain="acme")
    text = "g (float[2] x) => (float[1] b, float[1] a) { a, b = acme.Halves (x) }"
    np.testing.assert_array_equal(runner(parse(text, '"acme": 1'), tmp_path)([X]), [[-2], [1]])


def test_a_converter_that_cannot_be_copied_is_rejected_when_registered(plugin):
    with pytest.raises(ValueError, match="needs `numpy`"):
        table.register("Sin", plugin.needs_numpy)
    with pytest.raises(ValueError, match="top level of a module"):
        table.register("Sin", lambda x: x)


def test_all_built_in_converters_fit_into_one_file_that_needs_only_torch():
    definitions = Definitions()
    expressions = {
        definitions.include(converter.function)
        for versions in table.BUILT_IN.values()
        for converters in versions.values()
        for converter in converters
    }
    namespace = {}
    exec("\n".join([definitions.imports, *definitions.sources]), namespace)
    assert all(callable(eval(name, namespace)) for name in expressions)
    assert "onnx" not in definitions.imports
