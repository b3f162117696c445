"""Whether the model suits its target, and what would make it easier to serve."""

from onnxgate.domain.inspection.findings import target_check
from onnxgate.domain.targets import Requirements
from onnxgate_workers.engine.checks.context import Finding, Gate
from onnxgate_workers.engine.graph.walk import all_nodes, operator_name, opsets_of
from onnxgate_workers.engine.inspection.advice import advise
from onnxgate_workers.engine.inspection.structure import function_name


def target(gate: Gate) -> Finding | None:
    if (rule := gate.policy.checks.target) is None:
        return None
    proto = gate.model.proto
    operators = set(map(operator_name, all_nodes(proto))) - set(map(function_name, proto.functions))
    needs = Requirements(proto.ir_version, opsets_of(proto), operators, gate.model.signature)
    result = target_check(rule.profile, needs)
    return Finding(result.outcome, result.message, result.details)


def advice(gate: Gate) -> Finding:
    """Always a pass: a model that takes none of it is still a good model."""
    items = advise(gate.model)
    message = " ".join(item.message for item in items) or "There is nothing to advise."
    return Finding("pass", message, {"items": [item.model_dump() for item in items]})
