"""Time the candidate and the published version in turn, so that noise affects both equally."""

import time
from collections.abc import Iterator, Sequence
from itertools import count
from statistics import median

from onnxgate.domain.policy import DEFAULT_BASELINE, LatencyRule
from onnxgate_workers.engine.calls import ModelInput
from onnxgate_workers.engine.checks.context import Assessment, CheckContext, pass_or_fail
from onnxgate_workers.engine.goldens.pack import first_cases
from onnxgate_workers.engine.runtime import Runner, Unrunnable
from onnxgate_workers.engine.values import Values

_MAX_CASES = 8
_MIN_ROUNDS = 11
_MAX_ROUNDS = 500
_TARGET_SECONDS = 0.5


def latency(context: CheckContext) -> Assessment | None:
    if (rule := context.policy.checks.latency) is None:
        return None
    if context.goldens_error() or context.candidate_run.error:
        return Assessment("skip", "Nothing was timed, because the goldens do not run.")
    against = rule.against or DEFAULT_BASELINE
    if rule.max_ratio and (unknown := context.request.unknown_baselines.get(against)):
        return Assessment("error", unknown)
    baseline = rule.max_ratio and context.request.baselines.get(against)
    context.workspace.progress("Measuring latency")
    models = [(context.candidate.runner(), _feeds(context, context.request.candidate))]
    try:
        if baseline:
            models.append((context.lazy_model(baseline).runner(), _feeds(context, baseline)))
        rounds = list(_rounds(models))
    except Unrunnable as error:
        return Assessment("fail", f"The published version cannot be timed. {error.detail}")
    return _judge(rule, rounds, baseline or None)


def median_milliseconds(context: CheckContext, versions: Sequence[ModelInput]) -> list[float]:
    """The time of one run of each version, on the golden inputs."""
    models = [(context.lazy_model(each).runner(), _feeds(context, each)) for each in versions]
    return [median(times) for times in zip(*_rounds(models), strict=True)]


def _judge(rule: LatencyRule, rounds: list[list[float]], baseline: ModelInput | None) -> Assessment:
    ours = median(times[0] for times in rounds)
    details: dict[str, float | None] = {"median_ms": ours, "rounds": len(rounds)}
    summary = f"A run takes {ours:.3g} ms"
    faults = []
    if rule.max_ms is not None and ours > rule.max_ms:
        faults.append(f"{summary}, and the policy allows {rule.max_ms:g} ms.")
    if baseline and rule.max_ratio:
        theirs = median(times[1] for times in rounds)
        ratio = median(times[0] / times[1] for times in rounds)
        details |= {"baseline": baseline.number, "baseline_ms": theirs, "ratio": ratio}
        summary += f", {ratio:.2f} times the {theirs:.3g} ms of version {baseline.number}"
        if ratio > rule.max_ratio:
            faults.append(f"{summary}; the policy allows {rule.max_ratio:g} times.")
    elif rule.max_ratio and rule.max_ms is None:
        return Assessment("skip", f"{summary}. Nothing is published yet to compare with.", details)
    return pass_or_fail(faults, f"{summary}.", **details)


def _feeds(context: CheckContext, version: ModelInput) -> list[Values]:
    if cause := context.goldens_error(version):
        raise Unrunnable(cause)
    return [case.inputs for case in first_cases(context.golden_cases(version), _MAX_CASES)]


def _rounds(models: Sequence[tuple[Runner, list[Values]]]) -> Iterator[list[float]]:
    """Each model's milliseconds per run, round by round, after one round to warm up."""
    for model in models:
        _milliseconds(*model)
    deadline = time.monotonic() + _TARGET_SECONDS
    for number in count(1):
        direction = 1 if number % 2 else -1
        yield [_milliseconds(*model) for model in models[::direction]][::direction]
        if number >= _MAX_ROUNDS or (number >= _MIN_ROUNDS and time.monotonic() > deadline):
            return


def _milliseconds(runner: Runner, feeds: list[Values]) -> float:
    started = time.perf_counter()
    for feed in feeds:
        runner.run_again(feed)
    return (time.perf_counter() - started) * 1000 / len(feeds)
