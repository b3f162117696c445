"""NaN and infinities, and models whose numbers a run cannot fully vouch for."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from onnx import AttributeProto, TensorProto

from onnxgate.domain.errors import quoted
from onnxgate.domain.policy import CPU_PROVIDER
from onnxgate_workers.engine.checks.context import Finding, Gate
from onnxgate_workers.engine.graph.interface import text
from onnxgate_workers.engine.graph.walk import all_nodes, all_tensors, node_label
from onnxgate_workers.engine.graph.weights import WeightScanner
from onnxgate_workers.engine.runtime import random_operators
from onnxgate_workers.engine.values import non_finite_kinds

_MOST_TOLD = 5
_CLASSICAL = "ai.onnx.ml"  # such models keep their weights in attributes
#: Attributes of trees, encoders and imputers in which NaN is a marker and no weight.
_MARKERS = ("nodes_", "membership_values", "keys_", "default_", "replaced_value")


class _Spot(NamedTuple):
    fatal: bool
    sentence: str


def finite(gate: Gate) -> Finding:
    spots = list(dict.fromkeys([*_in_weights(gate), *_in_outputs(gate)]))
    if not spots:
        outputs = "" if gate.why_no_goldens() or gate.trial.error else " and outputs"
        return Finding("pass", f"All weights{outputs} are finite.")
    fatal = [spot for spot in spots if spot.fatal]
    told = " ".join(spot.sentence for spot in (fatal or spots)[:_MOST_TOLD])
    return Finding("fail" if fatal else "warn", told, {"found": len(spots)})


def randomness(gate: Gate) -> Finding | None:
    if not (operators := random_operators(gate.model.proto)):
        return None
    return Finding(
        "warn",
        f"The model draws random numbers ({quoted(operators)}). Each case ran in a fresh, seeded "
        "session; a server will give other values.",
        {"operators": operators},
    )


def float16_on_cpu(gate: Gate) -> Finding | None:
    if gate.policy.runtime.provider != CPU_PROVIDER or not _uses_float16(gate):
        return None
    return Finding(
        "warn",
        "The model computes in float16 and was checked on a CPU, where onnxruntime runs many "
        "such operators in float32. An overflow on a GPU would not have shown.",
    )


def _in_weights(gate: Gate) -> Iterator[_Spot]:
    scanner = WeightScanner(gate.model, gate.request.known_weights)
    nodes = list(all_nodes(gate.model.proto))
    classical = [node for node in nodes if node.domain == _CLASSICAL]
    made_by_classical = {name for node in classical for name in node.output}

    def in_tensor(place: str, tensor: TensorProto) -> Iterator[_Spot]:
        facts = scanner.facts(tensor)
        return _spots(place, math.prod(tensor.dims), facts.nan, facts.infinite)

    for name, tensor in all_tensors(gate.model.proto):
        if name not in made_by_classical:
            yield from in_tensor(f"`{text(name)}`", tensor)
    for node in (*classical, *(node for node in nodes if node.op_type == "Constant")):
        for attribute in node.attribute:
            if text(attribute.name).startswith(_MARKERS):
                continue
            place = f"`{text(attribute.name)}` of the {node_label(node)}"
            if node.domain == _CLASSICAL and attribute.HasField("t"):
                yield from in_tensor(place, attribute.t)
            lone = [attribute.f] if attribute.type == AttributeProto.FLOAT else []
            values = lone or list(attribute.floats)
            nan, infinite = sum(map(math.isnan, values)), sum(map(math.isinf, values))
            yield from _spots(place, len(values), nan, infinite)


def _spots(place: str, size: int, nan: int, infinite: int) -> Iterator[_Spot]:
    if nan and size > 1:
        yield _Spot(True, f"The weight {place} holds NaN in {nan} of {size} values.")
    elif nan or infinite:
        yield _Spot(False, f"The constant {place} holds {'NaN' if nan else 'inf'}.")


def _in_outputs(gate: Gate) -> Iterator[_Spot]:
    if not gate.trial.has_non_finite:
        return
    for case, result in zip(gate.golden_cases(), gate.trial.results(), strict=False):
        for name, value in result.outputs.items():
            if kinds := non_finite_kinds(value):
                foreseen = set(kinds) <= set(non_finite_kinds(case.outputs.get(name)))
                found = f"Output `{name}` holds {' and '.join(kinds)} in case `{case.name}`"
                yield _Spot(not foreseen, found + (", as the goldens expect." if foreseen else "."))


def _uses_float16(gate: Gate) -> bool:
    proto, signature = gate.model.proto, gate.model.signature
    casts = (
        attribute.i
        for node in all_nodes(proto)
        if node.op_type == "Cast"
        for attribute in node.attribute
        if attribute.name == "to"
    )
    return (
        any(port.dtype == "float16" for port in signature.inputs + signature.outputs)
        or any(tensor.data_type == TensorProto.FLOAT16 for _, tensor in all_tensors(proto))
        or TensorProto.FLOAT16 in casts
    )
