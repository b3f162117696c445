"""Faults that only one particular probe shows."""

import numpy as np
import pytest

from tests.support.cases import parse
from tests.support.graph_faults import agree, ints, run_bare
from tests.support.probing import Prober, kinds

RETRAINED = {"*": {"min_metrics": {"auc": 0}}}
TABLE = np.random.default_rng(0).standard_normal((5000, 2)).astype(np.float32)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def model(signature, body, **weights):
    weights = {name: np.asarray(value) for name, value in weights.items()}
    return parse(f"{signature} {{ {body} }}", weights=weights)


def recurrent(before, lengths, state):
    return model(
        "(float[T,1,2] x, int32[1] n, float[1,1,2] h) => (float[1,1,2] y)",
        f"{before} all, y = RNN<hidden_size=2>(x, w, r, , {lengths}, {state})",
        w=noise(1, 2, 2),
        r=noise(1, 2, 2) / 2,
    )


def steps(length, n=None, h=0):
    return {
        "x": noise(length, 1, 2),
        "n": np.int32([n or length]),
        "h": np.full((1, 1, 2), h, np.float32),
    }


def rows(body, **weights):
    return model("(float[N,4] x) => (float[N,4] y)", body, **weights)


def lookup(before, table=TABLE, **weights):
    signature = "(int64[1,T] ids) => (float[1,T,2] y)"
    return model(signature, f"{before} y = Gather(table, i)", table=table, **weights)


DAMAGED = np.where(np.arange(5000)[:, None] == 4003, 0, TABLE)
SHIFTED, CLIPPED = "i = Add(ids, k)", "i = Min(ids, k)"

#: The model, its faulty export, a golden case that hides the fault, and an input that shows it.
FAULTS = {
    "a state that fades": (
        recurrent("", "", "h"),
        recurrent("zero = Sub(h, h)", "", "zero"),
        steps(40),
        steps(2, h=1),
    ),
    "lengths that the graph does not show as such": (
        recurrent("m = Abs(n)", "m", "h"),
        recurrent("", "", "h"),
        steps(12),
        steps(12, n=5),
    ),
    "a batch cut at 32": (
        rows("y = Neg(x)"),
        rows("z = Slice(x, a, b) y = Neg(z)", a=ints(0), b=ints(32)),
        {"x": noise(1, 4)},
        {"x": noise(33, 4)},
    ),
    "one index replaced": (
        lookup("i = Identity(ids)"),
        lookup("hit = Equal(ids, k) i = Where(hit, zero, ids)", k=ints(4242), zero=ints(0)),
        {"ids": ints([1, 2])},
        {"ids": ints([4242])},
    ),
    "a row behind an offset": (
        lookup(SHIFTED, k=ints(2)),
        lookup(SHIFTED, DAMAGED, k=ints(2)),
        {"ids": ints([1, 2])},
        {"ids": ints([4001])},
    ),
    "a row behind a clip": (
        lookup(CLIPPED, k=ints(4999)),
        lookup(CLIPPED, DAMAGED, k=ints(4999)),
        {"ids": ints([1, 2])},
        {"ids": ints([4003])},
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_that_the_usual_probes_hide_is_blocked(tmp_path, name):
    good, faulty, golden, witness = FAULTS[name]
    assert agree(run_bare(good, golden), run_bare(faulty, golden))
    assert not agree(run_bare(good, witness), run_bare(faulty, witness))
    assert Prober(tmp_path, good, golden).upload(faulty).outcome == "fail"


@pytest.mark.parametrize(
    "body",
    [
        "n = Shape<end=1>(x) s = Squeeze(n) r = Range(a, s, b) i = Min(r, b) y = Gather(x, i)",
        "top = ReduceMax(x) y = Div(x, top)",
        "top = ReduceMax(x) z = Div(x, top) y = Dropout(z, , training)",
    ],
    ids=["later rows repeat the second", "a maximum of the batch", "behind an idle Dropout"],
)
def test_mixing_is_found_without_comparing_values(tmp_path, body):
    faulty = rows(body, a=0, b=1, training=False)
    prober = Prober(tmp_path, rows("y = Neg(x)"), {"x": np.float32([[0.1, 0.5, 0.5, 0.5]])})
    assert kinds(prober.upload(faulty, RETRAINED)) == ["mixing"]


def test_a_retrained_model_may_need_a_larger_minimum_size(tmp_path):
    signature = "(float[1,1,T] x) => (float[1,1,1] y)"

    def convolution(width):
        return model(signature, "z = Conv(x, w) y = GlobalMaxPool(z)", w=noise(1, 1, width))

    prober = Prober(tmp_path, convolution(1), {"x": noise(1, 1, 32)})
    assert kinds(prober.upload(convolution(5), RETRAINED), "warn") == ["crash"]
    assert kinds(prober.upload(convolution(32), RETRAINED)) == ["crash"]
    squeezed = model(
        signature, "z = Squeeze(x) first = Gather(z, i) y = Unsqueeze(first, a)", a=[0, 1, 2], i=0
    )
    assert kinds(prober.upload(squeezed, RETRAINED)) == ["crash"]
