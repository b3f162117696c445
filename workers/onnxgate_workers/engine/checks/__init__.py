"""The gate's checks, in the order of a report. One that does not apply returns None."""

from collections.abc import Callable

from onnxgate_workers.engine.checks import (
    equivalence,
    golden_quality,
    latency,
    loading,
    numerics,
    probes,
    reference,
    regression,
    rules,
    suitability,
)
from onnxgate_workers.engine.checks.context import Assessment, CheckContext

CHECKS: dict[str, Callable[[CheckContext], Assessment | None]] = {
    "onnx_checker": loading.onnx_checker,
    "runtime_load": loading.runtime_load,
    "equivalence": equivalence.equivalence,
    "reference": reference.reference,
    "regression": regression.regression,
    "probes": probes.probes,
    "finite": numerics.finite,
    "random_operators": numerics.randomness,
    "float16": numerics.float16_on_cpu,
    "golden_quality": golden_quality.golden_quality,
    "contract": rules.contract,
    "size": rules.size,
    "opset": rules.opset,
    "operators": rules.operators,
    "metrics": rules.metrics,
    "latency": latency.latency,
    "target": suitability.target,
    "advice": suitability.advice,
}
