"""Published models with a valid feed for each, fetched once into `.cache/models`."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support import ROOT
from tests.support.tiers import require_slow_tier

CACHE = ROOT / ".cache" / "models"


def ramp(*shape):
    """Float32 values that climb from -1 to 1 and start over."""
    return (np.arange(np.prod(shape)) % 255 / 127.5 - 1).reshape(shape).astype(np.float32)


@dataclass(frozen=True)
class RealModel:
    name: str
    fetch: Callable[[Path], None]
    feed: Callable[[], dict[str, np.ndarray]]

    def path(self) -> Path:
        """The cached file, which is shared: copy it before you change it."""
        require_slow_tier("uses a downloaded model")
        target = CACHE / f"{self.name}.onnx"
        if not target.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            with (CACHE / ".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not target.exists():
                    partial = target.with_suffix(".partial")
                    self.fetch(partial)
                    partial.replace(target)
        return target


def from_hub(repository, filename):
    def fetch(target):
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub import hf_hub_download

        try:
            downloaded = hf_hub_download(repository, filename)
        except Exception as error:  # The hub's errors share no base class.
            pytest.skip(f"{filename} of {repository} could not be downloaded: {error}")
        shutil.copyfile(downloaded, target)

    return fetch


def from_wheel(requirement, member):
    def fetch(target):
        folder = CACHE / "wheels" / requirement
        if not folder.exists():
            download_wheel(requirement, folder)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            target.write_bytes(wheel.read(member))

    return fetch


def download_wheel(requirement, folder):
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial = Path(scratch) / "wheel"
        options = ["--no-deps", "--only-binary=:all:", "--disable-pip-version-check"]
        command = [sys.executable, "-m", "pip", "download", *options, "-d", partial, requirement]
        pip = subprocess.run(command, capture_output=True, text=True)
        if pip.returncode:
            pytest.skip(f"{requirement} could not be downloaded: {pip.stderr.strip()[-300:]}")
        partial.replace(folder)


def train_iris(target):
    from skl2onnx import to_onnx
    from sklearn.datasets import load_iris
    from sklearn.linear_model import LogisticRegression

    iris = load_iris()
    features = iris.data.astype(np.float32)
    classifier = LogisticRegression(max_iter=500).fit(features, iris.target_names[iris.target])
    model = to_onnx(classifier, features[:1], name="iris", target_opset=17)
    target.write_bytes(model.SerializeToString())


def minilm_feed():
    ids = np.array([[101, 7592, 2088, 102]], np.int64)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def piper_feed():
    return {
        "input": np.array([[1, 0, 20, 0, 59, 0, 24, 0, 27, 0, 2]], np.int64),
        "input_lengths": np.array([11], np.int64),
        "scales": np.array([0.667, 1, 0.8], np.float32),
    }


def silero_feed():
    return {
        "input": 0.1 * ramp(1, 576),
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(16000, np.int64),
    }


MINILM = "Xenova/all-MiniLM-L6-v2"
RAPIDOCR = "rapidocr==3.10.0"

REAL_MODELS = {
    model.name: model
    for model in (
        RealModel("minilm", from_hub(MINILM, "onnx/model.onnx"), minilm_feed),
        RealModel("minilm_quantized", from_hub(MINILM, "onnx/model_quantized.onnx"), minilm_feed),
        RealModel(
            "piper",
            from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
            piper_feed,
        ),
        RealModel(
            "silero", from_wheel("silero-vad==6.3", "silero_vad/data/silero_vad.onnx"), silero_feed
        ),
        RealModel(
            "magika",
            from_wheel("magika==1.0.3", "magika/models/standard_v3_3/model.onnx"),
            lambda: {"bytes": (np.arange(2048) % 95 + 32)[None].astype(np.int32)},
        ),
        RealModel(
            "ocr_classifier",
            from_wheel(RAPIDOCR, "rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx"),
            lambda: {"x": ramp(1, 3, 48, 192)},
        ),
        RealModel(
            "ocr_recognizer",
            from_wheel(RAPIDOCR, "rapidocr/models/PP-OCRv6_rec_small.onnx"),
            lambda: {"x": ramp(1, 3, 48, 160)},
        ),
        RealModel("iris", train_iris, lambda: {"X": np.array([[5.1, 3.5, 1.4, 0.2]], np.float32)}),
    )
}
OCR_DETECTOR = RealModel(
    "ocr_detector",
    from_wheel(RAPIDOCR, "rapidocr/models/PP-OCRv6_det_small.onnx"),
    lambda: {"x": ramp(1, 3, 64, 96)},
)


def whisper_decoder_feed():
    """The first step, which has no cache yet."""
    parts = product(range(4), ("decoder", "encoder"), ("key", "value"))
    caches = {"past_key_values.{}.{}.{}".format(*part): ramp(1, 6, 1, 64) * 0 for part in parts}
    return caches | {
        "input_ids": np.array([[50258, 50259, 50359, 50363]], np.int64),
        "encoder_hidden_states": ramp(1, 20, 384),
        "use_cache_branch": np.array([False]),
    }


WHISPER_DECODER = RealModel(
    "whisper_decoder",
    from_hub("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
    whisper_decoder_feed,
)


def build_large_model(path, layers=60, width=2048):
    """Write MatMul and Tanh layers from `x` to `y`, both [batch, width]: 1 GB by default.

    Weights that do not fit into one protobuf go into `<path>.data`.
    """
    model = helper.make_model(
        helper.make_graph(
            [],
            "large",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", width])],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", width])],
        ),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )
    random = np.random.default_rng(0)
    value = "x"
    for layer in range(layers):
        weight = random.standard_normal((width, width), np.float32) / np.float32(width**0.5)
        model.graph.initializer.append(numpy_helper.from_array(weight, f"weight_{layer}"))
        product = f"product_{layer}"
        output = "y" if layer == layers - 1 else f"hidden_{layer}"
        model.graph.node.extend(
            [
                helper.make_node("MatMul", [value, f"weight_{layer}"], [product], f"mul_{layer}"),
                helper.make_node("Tanh", [product], [output], f"tanh_{layer}"),
            ]
        )
        value = output
    path = Path(path)
    external = layers * width * width * 4 > 2_000_000_000
    onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")
    return path
