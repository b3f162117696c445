"""Time the candidate and the published version in turn, so that noise hits both alike."""

import time
from collections.abc import Iterator, Sequence
from itertools import count, islice
from statistics import median

from onnxgate.domain.policy import DEFAULT_BASELINE, LatencyRule
from onnxgate_workers.engine.calls import ModelInput
from onnxgate_workers.engine.checks.context import Finding, Gate, judged
from onnxgate_workers.engine.runtime import Runner, Unrunnable
from onnxgate_workers.engine.values import Values

_CASES = 8
_FEWEST_ROUNDS = 11
_MOST_ROUNDS = 500
_SECONDS = 0.5


def latency(gate: Gate) -> Finding | None:
    if (rule := gate.policy.checks.latency) is None:
        return None
    if gate.why_no_goldens() or gate.trial.error:
        return Finding("skip", "Nothing was timed, because the goldens do not run.")
    baseline = rule.max_ratio and gate.request.baselines.get(rule.against or DEFAULT_BASELINE)
    gate.workspace.progress("Measuring latency")
    contenders = [(gate.candidate.runner(), _feeds(gate, gate.request.candidate))]
    try:
        if baseline:
            contenders.append((gate.loadable(baseline).runner(), _feeds(gate, baseline)))
        rounds = list(_rounds(contenders))
    except Unrunnable as error:
        return Finding("fail", f"The published version cannot be timed. {error.detail}")
    return _judge(rule, rounds, baseline or None)


def _judge(rule: LatencyRule, rounds: list[list[float]], baseline: ModelInput | None) -> Finding:
    ours = median(times[0] for times in rounds)
    details: dict[str, float | None] = {"median_ms": ours, "rounds": len(rounds)}
    said = f"A run takes {ours:.3g} ms"
    faults = []
    if rule.max_ms is not None and ours > rule.max_ms:
        faults.append(f"{said}, and the policy allows {rule.max_ms:g} ms.")
    if baseline and rule.max_ratio:
        theirs = median(times[1] for times in rounds)
        ratio = median(times[0] / times[1] for times in rounds)
        details |= {"baseline": baseline.number, "baseline_ms": theirs, "ratio": ratio}
        said += f", {ratio:.2f} times the {theirs:.3g} ms of version {baseline.number}"
        if ratio > rule.max_ratio:
            faults.append(f"{said}; the policy allows {rule.max_ratio:g} times.")
    elif rule.max_ratio and rule.max_ms is None:
        return Finding("skip", f"{said}. Nothing is published yet to compare with.", details)
    return judged(faults, f"{said}.", **details)


def _feeds(gate: Gate, subject: ModelInput) -> list[Values]:
    if cause := gate.why_no_goldens(subject):
        raise Unrunnable(cause)
    return [case.inputs for case in islice(gate.golden_cases(subject), _CASES)]


def _rounds(contenders: Sequence[tuple[Runner, list[Values]]]) -> Iterator[list[float]]:
    """Each contender's milliseconds a run, round by round, after one round to warm up."""
    for contender in contenders:
        _milliseconds(*contender)
    deadline = time.monotonic() + _SECONDS
    for number in count(1):
        turn = 1 if number % 2 else -1
        yield [_milliseconds(*contender) for contender in contenders[::turn]][::turn]
        if number >= _MOST_ROUNDS or (number >= _FEWEST_ROUNDS and time.monotonic() > deadline):
            return


def _milliseconds(runner: Runner, feeds: list[Values]) -> float:
    started = time.perf_counter()
    for feed in feeds:
        runner.run_again(feed)
    return (time.perf_counter() - started) * 1000 / len(feeds)
