"""NaN and infinities, and warnings about random operators and float16."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from onnx import AttributeProto, TensorProto

from onnxgate.domain.errors import quoted
from onnxgate.domain.policy import CPU_PROVIDER
from onnxgate_workers.engine.checks.context import Assessment, CheckContext
from onnxgate_workers.engine.goldens.pack import one_by_one
from onnxgate_workers.engine.graph.interface import text
from onnxgate_workers.engine.graph.precision import element_types
from onnxgate_workers.engine.graph.walk import all_nodes, all_tensors, node_label
from onnxgate_workers.engine.graph.weights import WeightScanner
from onnxgate_workers.engine.runtime import random_operators
from onnxgate_workers.engine.values import non_finite_kinds

_MAX_REPORTED = 5
_ML_DOMAIN = "ai.onnx.ml"  # such models keep their weights in attributes
#: Attributes of trees, encoders and imputers in which NaN is a marker and not a weight.
_MARKERS = ("nodes_", "membership_values", "keys_", "default_", "replaced_value")


class _NonFinite(NamedTuple):
    fatal: bool
    sentence: str


def finite(context: CheckContext) -> Assessment:
    found_values = list(dict.fromkeys([*_in_weights(context), *_in_outputs(context)]))
    if not found_values:
        outputs = "" if context.goldens_error() or context.candidate_run.error else " and outputs"
        return Assessment("pass", f"All weights{outputs} are finite.")
    fatal = [each for each in found_values if each.fatal]
    message = " ".join(each.sentence for each in (fatal or found_values)[:_MAX_REPORTED])
    return Assessment("fail" if fatal else "warn", message, {"found": len(found_values)})


def randomness(context: CheckContext) -> Assessment | None:
    if not (operators := random_operators(context.model.proto)):
        return None
    return Assessment(
        "warn",
        f"The model draws random numbers ({quoted(operators)}). Each case ran in a fresh, seeded "
        "session; a server will give other values.",
        {"operators": operators},
    )


def float16_on_cpu(context: CheckContext) -> Assessment | None:
    if context.policy.runtime.provider != CPU_PROVIDER or TensorProto.FLOAT16 not in element_types(
        context.model
    ):
        return None
    return Assessment(
        "warn",
        "The model computes in float16 and was checked on a CPU, where onnxruntime runs many "
        "such operators in float32. An overflow on a GPU would not have shown.",
    )


def _in_weights(context: CheckContext) -> Iterator[_NonFinite]:
    scanner = WeightScanner(context.model, context.request.known_weights)
    nodes = list(all_nodes(context.model.proto))
    ml_nodes = [node for node in nodes if node.domain == _ML_DOMAIN]
    ml_outputs = {name for node in ml_nodes for name in node.output}

    def in_tensor(place: str, tensor: TensorProto) -> Iterator[_NonFinite]:
        facts = scanner.facts(tensor)
        return _in_constant(place, math.prod(tensor.dims), facts.nan, facts.infinite)

    for name, tensor in all_tensors(context.model.proto):
        if name not in ml_outputs:
            yield from in_tensor(f"`{text(name)}`", tensor)
    for node in (*ml_nodes, *(node for node in nodes if node.op_type == "Constant")):
        for attribute in node.attribute:
            if text(attribute.name).startswith(_MARKERS):
                continue
            place = f"`{text(attribute.name)}` of the {node_label(node)}"
            if node.domain == _ML_DOMAIN and attribute.HasField("t"):
                yield from in_tensor(place, attribute.t)
            scalar = [attribute.f] if attribute.type == AttributeProto.FLOAT else []
            values = scalar or list(attribute.floats)
            nan, infinite = sum(map(math.isnan, values)), sum(map(math.isinf, values))
            yield from _in_constant(place, len(values), nan, infinite)


def _in_constant(place: str, size: int, nan: int, infinite: int) -> Iterator[_NonFinite]:
    if nan and size > 1:
        yield _NonFinite(True, f"The weight {place} holds NaN in {nan} of {size} values.")
    elif nan or infinite:
        yield _NonFinite(False, f"The constant {place} holds {'NaN' if nan else 'inf'}.")


def _in_outputs(context: CheckContext) -> Iterator[_NonFinite]:
    if not context.candidate_run.has_non_finite:
        return
    cases, results = one_by_one(context.golden_cases()), one_by_one(context.candidate_run.results())
    for case, result in zip(cases, results, strict=False):
        for name, value in result.outputs.items():
            if kinds := non_finite_kinds(value):
                is_expected = set(kinds) <= set(non_finite_kinds(case.outputs.get(name)))
                found = f"Output `{name}` holds {' and '.join(kinds)} in case `{case.name}`"
                yield _NonFinite(
                    not is_expected, found + (", as the goldens expect." if is_expected else ".")
                )
