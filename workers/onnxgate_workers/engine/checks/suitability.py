"""Whether the model suits its target, and what would make it easier to serve."""

from onnxgate_workers.engine.checks.context import Finding, Gate


def target(gate: Gate) -> Finding | None:
    return None


def advice(gate: Gate) -> Finding | None:
    return None
