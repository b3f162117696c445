"""Triton's `config.pbtxt` for a signature."""

from collections.abc import Iterator, Sequence

from onnxgate.domain.errors import Conflict
from onnxgate.domain.signature import Port, Signature
from onnxgate.domain.triton_rules import TRITON_TYPES, port_fault, required_ports, triton_faults


def triton_config(
    name: str,
    number: int,
    signature: Signature,
    max_batch_size: int = 0,
    batch_faults: Sequence[str] = (),
) -> str:
    """Triton demands the output shapes that onnxruntime reports, so pass its `signature`.

    Batching is off unless asked for: a dynamic first dimension need not be a batch.
    """
    batched = max_batch_size > 0
    faults = list(triton_faults(signature))
    if batched and not faults and (faults := [*_fixed_batches(signature), *batch_faults]):
        faults.append("Use a batch size of 0.")
    if faults:
        raise Conflict("not_for_triton", f"Triton cannot serve this version. {' '.join(faults)}")
    # An input that the config leaves out keeps its default. Triton cannot batch optional ones.
    optional = [port for port in signature.optional_inputs if not (batched or port_fault(port))]
    lines = [
        f"name: {_literal(name)}",
        'backend: "onnxruntime"',
        f"max_batch_size: {max_batch_size}",
        # Triton would otherwise serve the highest number, which is wrong after a rollback.
        f"version_policy {{ specific {{ versions: [{number}] }} }}",
        *(f"input {{ {_tensor(port, batched)} }}" for port in signature.inputs),
        *(f"input {{ {_tensor(port, batched)} optional: true }}" for port in optional),
        *(f"output {{ {_tensor(port, batched)} }}" for port in signature.outputs),
        *(["dynamic_batching {}"] if batched else []),
    ]
    return "".join(f"{line}\n" for line in lines)


def _fixed_batches(signature: Signature) -> Iterator[str]:
    for side, port in required_ports(signature):
        if _sizes(port)[:1] != [-1]:
            yield f"The {side} `{port.name}` is {port}; batching needs a dynamic first dimension."


def _tensor(port: Port, batched: bool) -> str:
    dims = _sizes(port)[1:] if batched else _sizes(port)
    # Triton has no empty `dims`.
    reshape = " reshape { shape: [] }" if batched and not dims else ""
    kind = f"TYPE_{TRITON_TYPES[port.dtype]}"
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
