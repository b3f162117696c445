import numpy as np
import pytest

from tests.support.real_models import REAL_MODELS, RealModel, from_wheel, ramp
from tests.workers.engine.pytorch.models import assert_matches_onnxruntime, loaded, refusal, torch

IDS = np.array([[101, 2023, 2003, 1037, 3231, 102], [101, 7592, 102, 0, 0, 0]], np.int64)
SENTENCES = {"input_ids": IDS, "attention_mask": np.sign(IDS), "token_type_ids": IDS * 0}

SECOND_FEEDS = {
    "minilm": SENTENCES,
    "magika": {"bytes": np.random.default_rng(0).integers(0, 257, (3, 2048), np.int32)},
    "ocr_classifier": {"x": ramp(2, 3, 48, 100)},
    "ocr_recognizer": {"x": ramp(2, 3, 48, 96)},
    # At 8 kHz the model takes the other branch of its If.
    "silero": {
        "input": 0.1 * ramp(2, 288),
        "state": 0.1 * ramp(2, 2, 128),
        "sr": np.array(8000, np.int64),
    },
}


@pytest.mark.parametrize("name", SECOND_FEEDS)
def test_real_model_matches_onnxruntime_at_two_shapes(name, tmp_path):
    model = REAL_MODELS[name]
    assert_matches_onnxruntime(model.path(), tmp_path, model.feed(), SECOND_FEEDS[name])


def test_silero_with_an_lstm_node_matches_onnxruntime(tmp_path):
    def feed(steps=3):
        return {"input": 0.1 * ramp(steps, 576), "h": ramp(1, 1, 128), "c": ramp(1, 1, 128)}

    fetch = from_wheel("silero-vad==6.3", "silero_vad/data/silero_vad_16k_sequence.onnx")
    model = RealModel("silero_sequence", fetch, feed)
    assert_matches_onnxruntime(model.path(), tmp_path, feed(), feed(steps=20))


def test_one_optimizer_step_lowers_the_ocr_classifiers_loss(tmp_path):
    model = loaded(REAL_MODELS["ocr_classifier"].path(), tmp_path).train()
    images = torch.from_numpy(ramp(2, 3, 48, 192))
    labels = model(images).argmin(1)

    before = torch.nn.functional.nll_loss(model(images).log(), labels)
    before.backward()
    for parameter in model.parameters():  # SGD, without the seconds that torch.optim takes to load
        parameter.data -= 1e-5 * parameter.grad

    assert torch.nn.functional.nll_loss(model(images).log(), labels) < before
    # A weight for each of 53 convolutions, held in Constant nodes.
    assert sum(parameter.dim() == 4 for parameter in model.parameters()) == 53


def test_gradients_reach_the_weights_of_the_branch_that_ran(tmp_path):
    silero = REAL_MODELS["silero"]
    model = loaded(silero.path(), tmp_path)
    speech, _ = model(*map(torch.from_numpy, silero.feed().values()))
    speech.sum().backward()
    assert {p.grad is None for p in model.then_branch.parameters()} == {False}
    assert {p.grad is None for p in model.else_branch.parameters()} == {True}


def test_a_scikit_learn_classifier_is_refused_with_every_reason(tmp_path):
    detail = refusal(REAL_MODELS["iris"].path(), tmp_path)
    for reason in ("Output of type string", "holds a map", "LinearClassifier", "ZipMap"):
        assert reason in detail
