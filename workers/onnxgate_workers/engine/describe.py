"""What the registry keeps about a version, so that the web process never opens its files."""

import gzip
import math
from collections import Counter

from onnxgate.domain.artifacts import OUTLINE, WEIGHTS
from onnxgate.domain.views import GraphSummary
from onnxgate_workers.engine.calls import Bench, DescribeRequest, Description
from onnxgate_workers.engine.content import Content, contents
from onnxgate_workers.engine.model import Model
from onnxgate_workers.engine.model.interface import text
from onnxgate_workers.engine.model.walk import all_nodes, all_tensors, operator_name, opsets_of
from onnxgate_workers.engine.model.weights import WeightScanner


def describe(request: DescribeRequest, bench: Bench) -> Description:
    model = Model.open(contents(request.files))
    scanner = WeightScanner(model, request.known_weights)
    for _, tensor in all_tensors(model.proto):
        scanner.facts(tensor)
    artifacts = {
        WEIGHTS: scanner.dump(),
        OUTLINE: gzip.compress(model.proto.SerializeToString(), compresslevel=3, mtime=0),
    }
    return Description(
        signature=model.signature,
        summary=summarize(model),
        artifacts={
            name: Content.written([data], bench.scratch).extents for name, data in artifacts.items()
        },
    )


def summarize(model: Model) -> GraphSummary:
    proto = model.proto
    return GraphSummary(
        ir_version=proto.ir_version,
        producer=f"{text(proto.producer_name)} {text(proto.producer_version)}".strip(),
        opsets=opsets_of(proto),
        operators=dict(Counter(map(operator_name, all_nodes(proto))).most_common()),
        parameters=sum(math.prod(tensor.dims) for _, tensor in all_tensors(proto)),
    )
