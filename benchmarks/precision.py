"""What `fit` and `quantize_static` reach on real models, on the goldens and on other inputs."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.measuring import row
from benchmarks.setups import Fixtures
from onnxgate_workers import local
from tests.support.real_inputs import as_goldens, minilm_feeds, sentences, text_line_feeds
from tests.support.real_models import REAL_MODELS

CASES = 64


def measure(fixtures: Fixtures) -> None:
    (folder := fixtures.new()).mkdir()
    texts = sentences(4 * CASES)
    steps: list[dict[str, Any]] = [{"op": "quantize_dynamic", "fit": True}]
    feeds = list(minilm_feeds(texts, folder))
    before, after = _edit(fixtures, "minilm", steps, {"min_cosine": 0.995}, feeds)
    sizes = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
    row(
        "The worst cosine of a token in other sentences",
        f"{((before * after).sum(1) / sizes).min():.4f}",
    )

    steps = [{"op": "simplify"}, {"op": "convert_opset", "version": 13}, {"op": "quantize_static"}]
    feeds = list(text_line_feeds(texts))
    before, after = _edit(fixtures, "ocr_classifier", steps, {"min_top1_agreement": 0.98}, feeds)
    row("Top-1 agreement on other images", f"{np.mean(before.argmax(1) == after.argmax(1)):.3f}")


def _edit(
    fixtures: Fixtures,
    model: str,
    steps: list[dict[str, Any]],
    tolerance: dict[str, float],
    feeds: list[dict[str, Any]],
) -> list[Any]:
    """Edit with the first feeds as goldens. Return both models' output rows for the others."""
    paths: list[Path] = [REAL_MODELS[model].path(), fixtures.new(".onnx")]
    goldens, started = as_goldens(feeds[:CASES], fixtures.new()), time.perf_counter()
    result = local.edit(
        paths[0], steps, paths[1], goldens=goldens, policy={"tolerances": {"*": tolerance}}
    )
    [regression] = [check for check in result.checks if check.name == "regression"]
    size = paths[1].stat().st_size / paths[0].stat().st_size
    took = f"{time.perf_counter() - started:.0f} s"
    row(f"`{steps[-1]['op']}`, {model}", f"{size:.0%} of the size, in {took}", regression.message)
    row("Its notes", " ".join(result.notes))
    return [_output_rows(path, feeds[CASES:]) for path in paths]


def _output_rows(path: Path, feeds: list[dict[str, Any]]) -> Any:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    outputs = (session.run(None, feed)[0] for feed in feeds)
    return np.concatenate([array.reshape(-1, array.shape[-1]) for array in outputs])
