"""What a deployment target can run."""

from onnxgate.domain.base import Document, Name


class TargetProfile(Document):
    name: Name
    max_opset: int | None = None
    max_ir_version: int | None = None
