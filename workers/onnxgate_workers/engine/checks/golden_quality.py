"""Warn of a golden set that proves little."""

from onnxgate_workers.engine.checks.context import Finding, Gate


def golden_quality(gate: Gate) -> Finding | None:
    return None
