"""A network of four layers, of which one cannot be quantized."""

import numpy as np

from tests.support.cases import parse

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(8, 32)).astype(np.float32)
WEIGHTS = {f"w{n}": RANDOM.normal(size=(32, 32)).astype(np.float32) / 6 for n in range(4)}
SIGNATURE = "(float[N,32] x) => (float[N,32] y)"
LAYERS = """{
    [first] a = MatMul(x, w0)  h = Tanh(a)  [second] b = MatMul(h, w1)
    [third] c = MatMul(b, w2)  y = MatMul(c, w3)
}"""


def layers():
    """One value of `b` is huge and unused, so `third` cannot quantize its input."""
    weights = {name: weight.copy() for name, weight in WEIGHTS.items()}
    weights["w1"][:, 0] *= 300
    weights["w2"][0] = 0
    return parse(SIGNATURE + LAYERS, weights=weights)
