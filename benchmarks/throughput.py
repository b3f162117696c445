"""Jobs a second, and short jobs beside a long one."""

from collections.abc import Callable
from functools import partial
from uuid import uuid4

import onnx

from benchmarks.measuring import duration, in_turn, row, seconds
from benchmarks.setups import Fixtures, Running, Sample, registry
from tests.support.cases import parse
from tests.support.models import FEED
from tests.support.servers import eventually

_BATCH = 30
_SHORT = "(float[2,3] x) => (float[2,3] y) { y = Relu(x) }"
_ENDLESS = """(float[2,3] x) => (float[2,3] y) {
    always = Constant <value = bool {1}> ()
    y = Loop("", always, x) <body = body (int64 i, bool go, float[2,3] a)
            => (bool go_on, float[2,3] b) { go_on = Identity(go) b = Neg(a) }>
}"""


def measure(fixtures: Fixtures, setup: str) -> None:
    short, endless = (_sample(fixtures, text) for text in (_SHORT, _ENDLESS))
    with (
        registry(fixtures, setup, "--workers", 1) as one,
        registry(fixtures, setup, "--workers", 2) as two,
    ):
        model = two.push(short)
        batches = {"one": partial(_rate, one, one.push(short)), "two": partial(_rate, two, model)}
        rates = in_turn(batches)
        row(
            f"Renames of a tiny model, two workers, {setup}",
            f"{rates['two']:.1f} a second",
            f"one worker {rates['one']:.1f} a second",
            f"{rates['two'] / rates['one']:.1f}x",
        )

        rename = partial(seconds, partial(two.rename, model, short))
        contenders = {"alone": rename, "beside": partial(_beside, two, endless, rename)}
        alone, beside = in_turn(contenders, rounds=15).values()
        work = f"A short job beside an endless one, {setup}"
        row(work, duration(beside), f"alone {duration(alone)}", f"{beside / alone:.1f}x as long")


def _beside(running: Running, endless: Sample, measure: Callable[[], float]) -> float:
    client = running.client
    long = client.push(uuid4().hex, endless.path, goldens=endless.goldens, wait=False)
    eventually(lambda: "case" in (client.job(long.id).progress or ""))
    figure = measure()
    client.cancel(long.id)
    eventually(
        lambda: not any(running.settings.scratch_dir.glob(f"*{long.id}*")), "its worker to stop"
    )
    return figure


def _rate(running: Running, model: str) -> float:
    def batch() -> None:
        start = partial(running.client.edit, model, 1, wait=False)
        for job in [start(rename={"y": uuid4().hex}) for _ in range(_BATCH)]:
            assert running.client.wait(job).verdict == "passed"

    return _BATCH / seconds(batch)


def _sample(fixtures: Fixtures, text: str) -> Sample:
    onnx.save(parse(text), path := fixtures.new(".onnx"))
    return fixtures.sample("tiny", path, {"x": FEED}, "y")
