"""Load a version, only to learn the signature that onnxruntime reports for it."""

from onnxgate.domain.signature import Signature
from onnxgate_workers.engine.calls import SignatureRequest, Workspace
from onnxgate_workers.engine.lazy_model import LazyModel


def read_signature(request: SignatureRequest, workspace: Workspace) -> Signature:
    return LazyModel(request.version, request.runtime, workspace).runner().signature
