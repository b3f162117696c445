"""Triton's `config.pbtxt`, from a signature."""

from onnxgate.domain.errors import Conflict
from onnxgate.domain.signature import Port, Signature

_TYPES = {
    "bool": "BOOL",
    "string": "STRING",
    "bfloat16": "BF16",
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"INT{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"UINT{bits}" for bits in (8, 16, 32, 64)},
}


def triton_config(name: str, number: int, signature: Signature, max_batch_size: int = 0) -> str:
    """Batching is off unless asked for: a dynamic first dimension need not be a batch."""
    batched = max_batch_size > 0
    sides = {"input": signature.inputs, "output": signature.outputs}
    ports = [(side, port) for side in sides for port in sides[side]]
    faults = [f"{side} `{p.name}` {fault}" for side, p in ports if (fault := _fault(p, batched))]
    if faults:
        raise Conflict("not_for_triton", f"Triton cannot serve this version: {'; '.join(faults)}.")
    lines = [
        f"name: {_literal(name)}",
        'backend: "onnxruntime"',
        f"max_batch_size: {max_batch_size}",
        # Triton would otherwise serve the highest number, which is wrong after a rollback.
        f"version_policy {{ specific {{ versions: [{number}] }} }}",
        *(f"{side} {{ {_tensor(port, batched)} }}" for side, port in ports),
        *(["dynamic_batching {}"] if batched else []),
    ]
    return "".join(f"{line}\n" for line in lines)


def _fault(port: Port, batched: bool) -> str | None:
    if port.dtype not in _TYPES:
        advice = "the step `remove_zipmap`" if "map<" in port.dtype else "a tensor of a plain type"
        return f"is a {port.dtype}, which Triton has no type for (use {advice})"
    if port.shape is None:
        return "has no declared rank (use the step `infer_shapes`)"
    if batched and _sizes(port)[:1] != [-1]:
        return f"is {port}, and batching needs a dynamic first dimension (use a batch size of 0)"
    return None


def _tensor(port: Port, batched: bool) -> str:
    dims = _sizes(port)[1:] if batched else _sizes(port)
    # Triton has no empty `dims`.
    reshape = " reshape { shape: [] }" if batched and not dims else ""
    kind = f"TYPE_{_TYPES[port.dtype]}"
    return f"name: {_literal(port.name)} data_type: {kind} dims: {dims or [1]}{reshape}"


def _sizes(port: Port) -> list[int]:
    return [size if isinstance(size, int) and size >= 0 else -1 for size in port.shape or ()]


def _literal(text: str) -> str:
    """A string in protobuf's text format."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(escaped)}"'
