"""Planted faults are blocked, and harmless changes are not. Run with `-s` to see each result."""

import numpy as np
import onnx
import pytest

from onnxgate_workers.engine.graph.walk import all_nodes
from tests.support.graph_faults import agree, change_weights, run_bare
from tests.support.planted_faults import FAULTS, MODELS
from tests.support.probing import Prober, details

pytestmark = pytest.mark.slow


def test_each_kind_of_fault_is_planted_in_two_models():
    kinds = {fault.kind for fault in FAULTS}
    assert all(len({f.model for f in FAULTS if f.kind == kind}) > 1 for kind in kinds)


@pytest.mark.parametrize("name", dict.fromkeys(fault.model for fault in FAULTS))
def test_planted_faults_are_blocked_and_a_harmless_copy_is_not(tmp_path, name):
    real, faults = MODELS[name], [fault for fault in FAULTS if fault.model == name]
    prober = Prober(tmp_path, real.path(), real.feed())
    result = prober.upload(harmless_copy(onnx.load(real.path())))
    assert result.outcome == "pass", result.message
    assert details(result).coverage[0].probes > 8

    missed = []
    for fault in faults:
        model = onnx.load(real.path())
        expected = run_bare(model, fault.witness())
        fault.plant(model)
        assert not isinstance(expected, str), expected
        assert not agree(run_bare(model, fault.witness()), expected), fault.name
        result = prober.upload(model)
        assert prober.regression().outcome == "pass", f"the golden case shows {fault.name}"
        print(f"{fault.kind}, {name}, {fault.name}: {result.outcome}")
        missed += [] if result.outcome == "fail" else [fault.name]
    assert missed == []


@pytest.mark.parametrize("name", ["magika", "ocr_detector", "silero"])
def test_a_model_with_new_weights_is_blocked_only_with_a_fault(tmp_path, name):
    real, policy = MODELS[name], {"*": {"min_metrics": {"auc": 0}}}
    prober = Prober(tmp_path, real.path(), real.feed())

    def upload(plant=lambda model: None):
        model, random = onnx.load(real.path()), np.random.default_rng(0)
        change_weights(lambda w: (w * random.uniform(0.95, 1.05, w.shape)).astype(w.dtype))(model)
        plant(model)
        return prober.upload(model, policy)

    assert details(upload()).findings == []
    faults = [each for each in FAULTS if each.model == name and each.kind in ("size", "mixing")]
    outcomes = {fault.name: upload(fault.plant).outcome for fault in faults}
    print(f"retrained, {name}: {outcomes}")
    assert set(outcomes.values()) == {"fail"}, outcomes


def test_a_model_with_random_operators_is_no_false_alarm(tmp_path):
    piper = MODELS["piper"]
    prober = Prober(tmp_path, piper.path(), piper.feed())
    result = prober.upload(harmless_copy(onnx.load(piper.path())), probes={"max_seconds": 10})
    assert details(result).findings == []
    assert details(result).coverage[0].probes > 0


def harmless_copy(model):
    """Saved again, with other node names, a date, and its weights rounded in the last bit."""
    for number, node in enumerate(all_nodes(model)):
        node.name = f"node_{number}"
    model.metadata_props.add(key="exported", value="Dec 26, 2026")
    random = np.random.default_rng(0)
    change_weights(lambda w: np.where(random.random(w.shape) < 0.5, w, np.nextafter(w, 0)))(model)
    return model


FLOAT16, INT8 = {"op": "to_float16"}, {"op": "quantize_dynamic"}
EDITS = [
    *(
        (name, FLOAT16)
        for name in ("minilm", "silero", "magika", "ocr_classifier", "ocr_recognizer")
    ),
    *((name, INT8) for name in ("minilm", "magika", "ocr_recognizer")),
    *(
        (name, {"op": "simplify"})
        for name in ("minilm", "silero", "ocr_recognizer", "ocr_detector")
    ),
    ("ocr_classifier", {"op": "convert_opset", "version": 17}),
    ("ocr_classifier", {"op": "set_shapes", "shapes": {"x": ["batch", 3, 48, 192]}}),
    ("silero", {"op": "extract", "inputs": ["input", "state", "sr"], "outputs": ["output"]}),
    ("iris", {"op": "remove_zipmap"}),
]


@pytest.mark.parametrize(
    ("name", "step"), EDITS, ids=lambda each: each["op"] if isinstance(each, dict) else each
)
def test_a_sound_edit_passes_under_the_tightest_tolerance_that_its_goldens_meet(
    tmp_path, name, step
):
    real = MODELS[name]
    prober = Prober(tmp_path, real.path(), real.feed())
    result = prober.edit(step, tightest=True)
    print(name, step, result.outcome, result.message)
    assert prober.regression().outcome != "fail" or step["op"] in ("extract", "remove_zipmap")
    assert result.outcome != "fail", result.message
    assert details(result).coverage[0].probes > 3
