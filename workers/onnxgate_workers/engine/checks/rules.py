"""The policy's static rules. Each is absent from the report unless the policy sets it."""

from collections.abc import Iterator

from onnxgate.domain.contract import violations
from onnxgate.domain.errors import byte_size, quoted
from onnxgate.domain.policy import OperatorsRule
from onnxgate_workers.engine.checks.context import Assessment, CheckContext, pass_or_fail
from onnxgate_workers.engine.comparison.judging import metric_faults
from onnxgate_workers.engine.graph.walk import DEFAULT_DOMAIN, all_nodes, operator_name, opsets_of


def contract(context: CheckContext) -> Assessment | None:
    if context.policy.contract is None:
        return None
    found = list(violations(context.policy.contract, context.model.signature))
    faults = [f"The interface breaks the contract: {'; '.join(found)}."] if found else []
    return pass_or_fail(faults, "The interface meets the contract.", violations=found)


def size(context: CheckContext) -> Assessment | None:
    if (rule := context.policy.checks.size) is None:
        return None
    total = sum(map(len, context.candidate.files.values()))
    summary = f"The model is {byte_size(total)}, and the policy allows {byte_size(rule.max_bytes)}."
    faults = [summary] if total > rule.max_bytes else []
    return pass_or_fail(faults, summary, bytes=total, max_bytes=int(rule.max_bytes))


def opset(context: CheckContext) -> Assessment | None:
    if (rule := context.policy.checks.opset) is None:
        return None
    version, ir = (
        opsets_of(context.model.proto).get(DEFAULT_DOMAIN, 0),
        context.model.proto.ir_version,
    )
    limits = [
        ("opset", version, rule.max_opset, "convert_opset"),
        ("IR version", ir, rule.max_ir_version, "set_ir_version"),
    ]
    faults = (
        f"The {what} is {value}, and the policy allows {limit}. The step `{step}` can lower it."
        for what, value, limit, step in limits
        if limit is not None and value > limit
    )
    return pass_or_fail(
        faults, f"Opset {version} and IR {ir} are allowed.", opset=version, ir_version=ir
    )


def operators(context: CheckContext) -> Assessment | None:
    if (rule := context.policy.checks.operators) is None:
        return None
    proto = context.model.proto
    local = {(function.domain, function.name) for function in proto.functions}
    used = {
        operator_name(node): node.domain or DEFAULT_DOMAIN
        for node in all_nodes(proto)
        if (node.domain, node.op_type) not in local  # its body is judged in its place
    }
    return pass_or_fail(
        _operator_faults(used, rule), f"All {len(used)} operators in use are allowed."
    )


def metrics(context: CheckContext) -> Assessment | None:
    if (rule := context.policy.checks.metrics) is None:
        return None
    attached = context.request.candidate.metrics
    faults = metric_faults(rule.min, attached, rule.max)
    limits = "limits" if rule.max else "floors"
    passed = f"{quoted(rule.min | rule.max)} meet their {limits}."
    return pass_or_fail(faults, passed, metrics=attached)


def _operator_faults(used: dict[str, str], rule: OperatorsRule) -> Iterator[str]:
    def listed(names: list[str]) -> set[str]:
        return {name.removeprefix(f"{DEFAULT_DOMAIN}.") for name in names} | set(names)

    allowed = used.keys() if rule.allow is None else listed(rule.allow)
    if denied := sorted(name for name in used if name in listed(rule.deny) or name not in allowed):
        yield f"The policy does not allow the operator {quoted(denied)}."
    if rule.domains is not None:
        domains = {domain or DEFAULT_DOMAIN for domain in rule.domains}
        if other_domain := sorted(name for name, domain in used.items() if domain not in domains):
            yield f"The policy does not allow the domain of {quoted(other_domain)}."
