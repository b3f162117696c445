"""What the registry keeps about a version, so that the web process never opens its files."""

import gzip

from onnxgate.domain.artifacts import OUTLINE, STRUCTURE, WEIGHTS
from onnxgate.domain.parts import GraphSummary
from onnxgate.domain.signature import Signature
from onnxgate_workers.engine.calls import DescribeRequest, Description, Workspace
from onnxgate_workers.engine.content import Content, contents
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.weights import WeightScanner
from onnxgate_workers.engine.inspection.structure import structure_of


def describe(request: DescribeRequest, workspace: Workspace) -> Description:
    model = OnnxModel.open(contents(request.files))
    scanner = WeightScanner(model, request.known_weights)
    structure = structure_of(model, scanner)
    artifacts = {
        STRUCTURE: structure.pack(),
        WEIGHTS: scanner.dump(),
        OUTLINE: gzip.compress(model.proto.SerializeToString(), compresslevel=3, mtime=0),
    }
    overview = dict(structure.overview)
    return Description(
        signature=Signature.model_validate(overview),
        summary=GraphSummary.model_validate(overview),
        artifacts={
            name: Content.written([data], workspace.scratch).extents
            for name, data in artifacts.items()
        },
    )
