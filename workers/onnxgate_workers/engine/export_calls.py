"""The engine's entry points for exports. Importing this loads neither onnx nor torch."""

from pathlib import Path

from onnxgate.domain.base import Record
from onnxgate_workers.engine.calls import Call, GateRequest, GateResult
from onnxgate_workers.engine.content import Files


class ConvertRequest(Record):
    files: Files


class Archive(Record):
    path: Path


class ProofRequest(GateRequest):
    archive: Path


CONVERT = Call("exporting:convert", ConvertRequest, Archive)
PROVE = Call("exporting:prove", ProofRequest, GateResult)
