"""The policy's static rules. Each is absent from the report unless the policy sets it."""

from collections.abc import Iterator

from onnxgate.domain.contract import violations
from onnxgate.domain.errors import byte_size, quoted
from onnxgate.domain.policy import OperatorsRule
from onnxgate_workers.engine.checks.context import Finding, Gate, judged
from onnxgate_workers.engine.comparison.judging import metric_faults
from onnxgate_workers.engine.graph.walk import DEFAULT_DOMAIN, all_nodes, operator_name, opsets_of


def contract(gate: Gate) -> Finding | None:
    if gate.policy.contract is None:
        return None
    found = list(violations(gate.policy.contract, gate.model.signature))
    faults = [f"The interface breaks the contract: {'; '.join(found)}."] if found else []
    return judged(faults, "The interface meets the contract.", violations=found)


def size(gate: Gate) -> Finding | None:
    if (rule := gate.policy.checks.size) is None:
        return None
    total = sum(map(len, gate.candidate.files.values()))
    said = f"The model is {byte_size(total)}, and the policy allows {byte_size(rule.max_bytes)}."
    faults = [said] if total > rule.max_bytes else []
    return judged(faults, said, bytes=total, max_bytes=int(rule.max_bytes))


def opset(gate: Gate) -> Finding | None:
    if (rule := gate.policy.checks.opset) is None:
        return None
    version, ir = opsets_of(gate.model.proto).get(DEFAULT_DOMAIN, 0), gate.model.proto.ir_version
    ceilings = [
        ("opset", version, rule.max_opset, "convert_opset"),
        ("IR version", ir, rule.max_ir_version, "set_ir_version"),
    ]
    faults = (
        f"The {what} is {value}, and the policy allows {most}. The step `{cure}` can lower it."
        for what, value, most, cure in ceilings
        if most is not None and value > most
    )
    return judged(faults, f"Opset {version} and IR {ir} are allowed.", opset=version, ir_version=ir)


def operators(gate: Gate) -> Finding | None:
    if (rule := gate.policy.checks.operators) is None:
        return None
    proto = gate.model.proto
    local = {(function.domain, function.name) for function in proto.functions}
    used = {
        operator_name(node): node.domain or DEFAULT_DOMAIN
        for node in all_nodes(proto)
        if (node.domain, node.op_type) not in local  # its body is judged in its place
    }
    return judged(_operator_faults(used, rule), f"All {len(used)} operators in use are allowed.")


def metrics(gate: Gate) -> Finding | None:
    if (rule := gate.policy.checks.metrics) is None:
        return None
    attached = gate.request.candidate.metrics
    faults = metric_faults(rule.min, attached)
    return judged(faults, f"{quoted(rule.min)} meet their floors.", metrics=attached)


def _operator_faults(used: dict[str, str], rule: OperatorsRule) -> Iterator[str]:
    def listed(names: list[str]) -> set[str]:
        return {name.removeprefix(f"{DEFAULT_DOMAIN}.") for name in names} | set(names)

    allowed = used.keys() if rule.allow is None else listed(rule.allow)
    if barred := sorted(name for name in used if name in listed(rule.deny) or name not in allowed):
        yield f"The policy does not allow the operator {quoted(barred)}."
    if rule.domains is not None:
        domains = {domain or DEFAULT_DOMAIN for domain in rule.domains}
        if foreign := sorted(name for name, domain in used.items() if domain not in domains):
            yield f"The policy does not allow the domain of {quoted(foreign)}."
