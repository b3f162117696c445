"""Export faults, planted in real models so that the usual golden sample hides them.

Each has a witness: an input on which bare onnxruntime shows the fault.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.support.graph_faults import (
    all_of,
    at_input,
    at_output,
    branch,
    in_weight,
    ints,
    rows_reversed,
)
from tests.support.real_models import OCR_DETECTOR, REAL_MODELS, WHISPER_DECODER

MODELS = REAL_MODELS | {each.name: each for each in (OCR_DETECTOR, WHISPER_DECODER)}


class Fault(NamedTuple):
    kind: str
    model: str
    name: str
    plant: Callable
    witness: Callable[[], dict]


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def tokens(batch=1, length=6, ids=None, **changes):
    ids = np.random.default_rng(0).integers(1000, 9000, (batch, length)) if ids is None else ids
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    return lambda: feed | changes


def image(*shape):
    return lambda: {"x": noise(*shape)}


def file_bytes(batch=1, low=32, high=127):
    return lambda: {"bytes": np.random.default_rng(0).integers(low, high, (batch, 2048), np.int32)}


def audio(batch=1, length=576, rate=16000):
    feed = {"input": noise(batch, length) / 4, "state": noise(2, batch, 128)}
    return lambda: feed | {"sr": np.array(rate)}


def cached_step():
    feed = WHISPER_DECODER.feed()
    caches = {name: noise(1, 6, 8, 64) for name in feed if name.startswith("past")}
    return feed | caches | {"input_ids": ints([440]), "use_cache_branch": np.array([True])}


def cut(name, axis, size):
    return at_input(name, "y = Slice(x, a, b, c)", a=ints(0), b=ints(size), c=ints(axis))


def reshape_input(name, *shape):
    return at_input(name, "y = Reshape(x, shape)", shape=ints(*shape))


def reshape_output(*shape):
    return at_output("y = Reshape(x, shape)", shape=ints(*shape))


def constant_input(name, value):
    """As where the exporter took an argument's default."""
    return at_input(name, "z = Sub(x, x) y = Add(z, value)", value=value)


def toward_batch_mean(share):
    text = "mean = ReduceMean<axes=[0]>(x) gap = Sub(mean, x) part = Mul(gap, share)"
    return {"text": f"{text} y = Add(x, part)", "share": np.float32(share)}


FIRST_FOR_ALL = {
    "text": "first = Slice(x, a, b, a) shape = Shape(x) y = Expand(first, shape)",
    "a": ints(0),
    "b": ints(1),
}
REVERSED = {"text": "y = Slice(x, a, b, c, a)", "a": ints(-1), "b": ints(-(2**62)), "c": ints(0)}
TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
WORDS, POSITIONS = (30522, 384), (512, 384)
ELSE, THEN = branch("else_branch"), branch("then_branch")


def _faults(kind, rows):
    return [Fault(kind, *row) for row in rows]


# fmt: off
FAULTS = [
    *_faults("size", [
        ("minilm", "batch baked in", reshape_output(1, -1, 384), tokens(3)),
        ("minilm", "length baked in", reshape_output(-1, 4, 384), tokens(1, 8)),
        ("minilm", "cut at 256", all_of(*(cut(n, 1, 256) for n in TOKEN_INPUTS)), tokens(1, 300)),
        ("minilm_quantized", "length baked in", reshape_input("input_ids", -1, 4), tokens()),
        ("ocr_classifier", "cut at its width", cut("x", 3, 192), image(1, 3, 48, 320)),
        ("ocr_classifier", "cut at its height", cut("x", 2, 48), image(1, 3, 96, 192)),
        ("ocr_recognizer", "cut at 320", cut("x", 3, 320), image(1, 3, 48, 400)),
        ("ocr_detector", "height baked in", reshape_output(1, 1, 64, -1), image(1, 3, 96, 96)),
        ("ocr_detector", "width baked in", reshape_input("x", 0, 3, -1, 96), image(1, 3, 64, 192)),
        ("magika", "batch baked in", reshape_output(1, -1), file_bytes(2)),
        ("silero", "batch baked in", reshape_input("state", 2, 1, 128), audio(2)),
        ("iris", "batch baked in", reshape_input("X", 1, 4), lambda: {"X": noise(2, 4)}),
    ]),
    *_faults("mixing", [
        ("minilm", "samples mix", at_output(**toward_batch_mean(0.05)), tokens(2)),
        ("minilm_quantized", "samples mix", at_output(**toward_batch_mean(0.5)), tokens(2)),
        ("ocr_classifier", "samples mix", at_input("x", **toward_batch_mean(1)),
         image(2, 3, 48, 192)),
        ("ocr_recognizer", "samples dropped", cut("x", 0, 1), image(2, 3, 48, 64)),
        ("magika", "first sample for all", at_input("bytes", **FIRST_FOR_ALL), file_bytes(2)),
        ("silero", "samples reversed", at_output(**REVERSED), audio(2)),
    ]),
    *_faults("lost input", [
        ("minilm", "mask", constant_input("attention_mask", ints(1)),
         tokens(attention_mask=ints([1, 1, 1, 0, 0, 0]))),
        ("minilm", "token types", constant_input("token_type_ids", ints(0)),
         tokens(token_type_ids=ints([0, 0, 0, 1, 1, 1]))),
        ("minilm_quantized", "mask", constant_input("attention_mask", ints(1)),
         tokens(attention_mask=ints([1, 1, 1, 0, 0, 0]))),
        ("silero", "state", constant_input("state", np.float32(0)), audio()),
    ]),
    *_faults("table", [
        ("minilm", "one rare token", in_weight(WORDS, rows_reversed(27_183)),
         tokens(ids=ints([101, 27_183, 102]))),
        ("minilm", "ids clipped", at_input("input_ids", "top = Less(x, n) y = Where(top, x, k)",
         n=ints(30_000), k=ints(100)), tokens(ids=ints([101, 30_400, 102]))),
        ("minilm", "one late position", in_weight(POSITIONS, rows_reversed(500)), tokens(1, 512)),
        ("minilm_quantized", "100 tokens", in_weight(WORDS, rows_reversed(slice(20_000, 20_100))),
         tokens(ids=ints([101, 20_050, 102]))),
        ("magika", "high bytes", in_weight((257, 64), rows_reversed(slice(128, 256))),
         file_bytes(1, 128, 256)),
        ("magika", "one byte", in_weight((257, 64), rows_reversed(201)), file_bytes(1, 200, 203)),
    ]),
    *_faults("branch", [
        ("silero", "a weight for 8 kHz", in_weight((128, 65, 3), lambda w: w / 2, ELSE),
         audio(1, 288, 8000)),
        ("silero", "the output for 8 kHz", at_output("y = Sqrt(x)", ELSE), audio(1, 288, 8000)),
        ("whisper_decoder", "the step with a cache", at_output("y = Neg(x)", THEN), cached_step),
    ]),
]
# fmt: on
