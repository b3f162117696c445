"""Requests of the KServe v2 (Open Inference) protocol, one or a list.

An entry of "outputs" that has "data", as in a response, is an expected output.
"""

import math
from typing import Any

from onnxgate.domain.errors import quoted
from onnxgate.domain.signature import shape_text
from onnxgate_workers.engine.goldens.conversion import Unconvertible, tensor_of
from onnxgate_workers.engine.goldens.raw import RawCase, bad_goldens
from onnxgate_workers.engine.values import Array

_DTYPES = {
    "BOOL": "bool",
    "BYTES": "string",
    "BF16": "bfloat16",
    **{f"FP{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{
        f"{sign}INT{bits}": f"{sign.lower()}int{bits}"
        for sign in ("", "U")
        for bits in (8, 16, 32, 64)
    },
}


def recognizes(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else document
    inputs = first.get("inputs") if isinstance(first, dict) else None
    return isinstance(inputs, list) and any(
        isinstance(tensor, dict) and ("datatype" in tensor or "data" in tensor) for tensor in inputs
    )


def read(document: Any, what: str) -> list[RawCase]:
    if isinstance(document, dict):
        return [_case(document, what)]
    return [
        _case(request, f"request {number} of {what}") for number, request in enumerate(document)
    ]


def _case(request: Any, where: str) -> RawCase:
    inputs, outputs = (_entries(request, key, where) for key in ("inputs", "outputs"))
    expected = [entry for entry in outputs if "data" in entry]
    return RawCase(str(request.get("id") or ""), _tensors(inputs, where), _tensors(expected, where))


def _entries(request: Any, key: str, where: str) -> list[dict[str, Any]]:
    entries = (request.get(key) or []) if isinstance(request, dict) else None
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get("name"), str) for entry in entries
    ):
        raise bad_goldens(f'"{key}" in {where} must be a list of tensors, each with a "name".')
    return entries


def _tensors(entries: list[dict[str, Any]], where: str) -> dict[str | int, Any]:
    tensors: dict[str | int, Any] = {}
    for entry in entries:
        try:
            if entry["name"] in tensors:
                raise Unconvertible("appears twice")
            tensors[entry["name"]] = _tensor(entry)
        except Unconvertible as cause:
            raise bad_goldens(f"Tensor `{entry['name']}` in {where} {cause}.") from None
    return tensors


def _is_size(size: Any) -> bool:
    return isinstance(size, int | float) and size >= 0 and size % 1 == 0


def _tensor(entry: dict[str, Any]) -> Array:
    if missing := [key for key in ("shape", "datatype", "data") if key not in entry]:
        raise Unconvertible(f"lacks {quoted(missing)}. Binary data and shared memory are not read")
    shape, datatype = entry["shape"], str(entry["datatype"])
    if datatype not in _DTYPES:
        raise Unconvertible(f"has the datatype `{datatype}`, not one of {quoted(_DTYPES, 20)}")
    if not isinstance(shape, list) or not all(map(_is_size, shape)):
        raise Unconvertible(f"has the shape {shape}, which is not a list of sizes")
    shape = [int(size) for size in shape]
    array = tensor_of(entry["data"], _DTYPES[datatype])
    if array.size != math.prod(shape) or (array.ndim > 1 and list(array.shape) != shape):
        raise Unconvertible(
            f"has the shape {shape_text(shape)}, and data of the shape {shape_text(array.shape)}"
        )
    try:
        return array.reshape(shape)
    except ValueError:
        raise Unconvertible(f"has the shape {shape_text(shape)}, which is too large") from None
