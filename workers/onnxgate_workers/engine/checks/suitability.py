"""Whether the model suits its target, and what would make it easier to serve."""

from onnxgate.domain.inspection.findings import target_check
from onnxgate.domain.targets import Requirements
from onnxgate_workers.engine.checks.context import Assessment, CheckContext
from onnxgate_workers.engine.graph.walk import all_nodes, operator_name, opsets_of
from onnxgate_workers.engine.inspection.advice import advise
from onnxgate_workers.engine.inspection.structure import function_name


def target(context: CheckContext) -> Assessment | None:
    if (rule := context.policy.checks.target) is None:
        return None
    proto = context.model.proto
    operators = set(map(operator_name, all_nodes(proto))) - set(map(function_name, proto.functions))
    signature = context.candidate_run.signature or context.model.signature
    needs = Requirements(proto.ir_version, opsets_of(proto), operators, signature)
    result = target_check(rule.profile, needs)
    return Assessment(result.outcome, result.message, result.details)


def advice(context: CheckContext) -> Assessment:
    """Always a pass: advice never blocks a model."""
    items = advise(context.model)
    message = " ".join(item.message for item in items) or "There is nothing to advise."
    return Assessment("pass", message, {"items": [item.model_dump() for item in items]})
