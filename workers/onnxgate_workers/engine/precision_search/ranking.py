"""Rank the nodes by the harm that their lower precision does, as `explain` measures it."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from onnxgate.domain.lineage import pair_relatives
from onnxgate_workers.engine.explanation.tracing import Tracer
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.renaming import separate_scopes
from onnxgate_workers.engine.precision_search.choices import KeepableNode
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.calibration import Range, calibrate
from onnxgate_workers.engine.steps.support.kept_nodes import nodes_in_copy
from onnxgate_workers.engine.steps.support.library_passes import copy_for_library

_MAX_FLOAT16 = float(np.finfo(np.float16).max)
#: A value below this is taken for an attention mask, which clamping does not harm.
_MASKED = -1e8
_MAX_CALIBRATED_CASES = 512
#: Each costs one run of the model per case.
_MAX_MEASURED_VALUES = 200
_LARGEST_ERROR = 1e9


def by_harm(
    edit: Edit,
    lowered: OnnxModel,
    nodes: Sequence[KeepableNode],
    cases: Sequence[GoldenCase],
    has_time: Callable[[], bool],
) -> list[str]:
    """First the nodes whose keeping removes the most error for its cost."""
    identities = edit.identities()
    names = pair_relatives(identities, identities)
    tracer = Tracer(edit.model, lowered, names, edit.policy.runtime, edit.workspace)
    harm: dict[str | None, float] = defaultdict(float)
    for case in cases:
        for found in tracer.trace(case, _MAX_MEASURED_VALUES, has_time).suspects():
            error = found.entering.error if found.output_error is None else found.output_error
            harm[found.control_value] += min(error, _LARGEST_ERROR) ** 2  # as variances add up
        if not has_time():
            break
    ranked = sorted(nodes, key=lambda each: -sum(harm[v] for v in each.outer_values) / each.cost)
    return [each.address for each in ranked]


def overflowing(edit: Edit, nodes: Sequence[KeepableNode]) -> list[str]:
    """The nodes that compute or read a value which is too large for float16.

    A trial cannot show them all: on a CPU, onnxruntime computes many float16 operators in float32.
    """
    copy = copy_for_library(edit.model, inline_functions=True)
    copies = nodes_in_copy(edit.model.proto, copy.proto.graph, [each.node for each in nodes])
    separate_scopes(copy.proto.graph)
    operands = [{name for n in found for name in (*n.input, *n.output)} for found in copies]
    ranges = calibrate(edit, copy, set().union(*operands), _MAX_CALIBRATED_CASES).ranges
    large = {name for name, found in ranges.items() if _overflows(found)}
    return [each.address for each, names in zip(nodes, operands, strict=True) if names & large]


def _overflows(found: Range) -> bool:
    return _MAX_FLOAT16 < found.high < math.inf or _MASKED < found.low < -_MAX_FLOAT16
