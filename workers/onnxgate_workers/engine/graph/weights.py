"""Scan each weight once: its digest, and how many of its values are not finite."""

import gzip
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from onnxgate.domain.files import LocalExtent
from onnxgate.domain.formats.protobuf import PAYLOAD_FIELDS
from onnxgate_workers.engine.content import BLOCK, Content
from onnxgate_workers.engine.graph.interface import dtype_name, numpy_dtype
from onnxgate_workers.engine.graph.model import OnnxModel
from onnxgate_workers.engine.graph.skeleton import Payload
from onnxgate_workers.engine.values import is_inexact

#: A blob is the same wherever it was fetched to. Any other file is known by its whole path.
_BLOB_FOLDER = re.compile(r"^.*/(?=[0-9a-f]{64}$)")
_LITTLE_ENDIAN_FIELDS = ("raw_data", "float_data", "double_data")


class WeightFacts(NamedTuple):
    digest: str
    """Of the values as raw data, so it is the same however they are stored."""
    nan: int
    infinite: int


class WeightScanner:
    """Remembers large weights by where they are stored, which an edited child inherits."""

    def __init__(self, model: OnnxModel, known: list[LocalExtent] | None = None) -> None:
        self._model = model
        stored = json.loads(gzip.decompress(Content(known).read())) if known else {}
        self._known = {key: WeightFacts(*facts) for key, facts in stored.items()}
        self._seen: dict[str, WeightFacts] = {}

    def facts(self, tensor: TensorProto) -> WeightFacts:
        payload = self._model.payload(tensor)
        if payload is None:
            return self._scan(tensor, None)
        places = [(_BLOB_FOLDER.sub("", blob), *rest) for blob, *rest in payload.content.extents]
        key = hashlib.sha256(repr((tensor.data_type, places)).encode()).hexdigest()[:32]
        if key not in self._seen:
            self._seen[key] = self._known.get(key) or self._scan(tensor, payload)
        return self._seen[key]

    def dump(self) -> bytes:
        """The results so far, to pass as `known` to a later scanner."""
        return gzip.compress(json.dumps(self._seen).encode(), mtime=0)

    def _scan(self, tensor: TensorProto, payload: Payload | None) -> WeightFacts:
        dtype = numpy_dtype(dtype_name(tensor.data_type))
        digest = hashlib.sha256()
        nan = infinite = 0
        for block in self._raw_blocks(tensor, payload):
            digest.update(block)
            if dtype is not None and is_inexact(dtype) and "float4" not in dtype.name:
                values: NDArray[Any] = np.frombuffer(block, dtype, len(block) // dtype.itemsize)
                if not np.isfinite(values).all():
                    nan += int(np.isnan(values).sum())
                    infinite += int(np.isinf(values).sum())
        return WeightFacts(digest.hexdigest()[:32], nan, infinite)

    def _raw_blocks(self, tensor: TensorProto, payload: Payload | None) -> Iterable[bytes]:
        if payload and PAYLOAD_FIELDS[payload.field] in _LITTLE_ENDIAN_FIELDS:
            return _aligned_blocks(payload.content)
        if tensor.data_type == TensorProto.STRING:
            return [repr(list(tensor.string_data)).encode()]
        if tensor.HasField("raw_data"):
            return [tensor.raw_data]
        try:
            return [numpy_helper.from_array(self._model.array(tensor)).raw_data]
        except (ValueError, TypeError, KeyError):
            return []  # values that don't fit their shape or type, which the runtime reports


def _aligned_blocks(content: Content) -> Iterator[bytes]:
    for start in range(0, len(content), BLOCK):
        yield content.part(start, BLOCK).read()
