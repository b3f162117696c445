"""Run the policy's Python hooks, each in a child of its own."""

from onnxgate.domain.verdicts import CheckResult
from onnxgate_workers.engine.calls import GateRequest, GateResult
from onnxgate_workers.pipelines.attempt import Attempt


def run_python_hooks(attempt: Attempt, gate: GateRequest, result: GateResult) -> list[CheckResult]:
    return [
        CheckResult(name=hook.check_name, outcome="error", message="It is not installed.")
        for hook in gate.policy.hooks
        if hook.python
    ]
