"""Which inputs and outputs Triton can serve."""

from collections.abc import Iterator

from onnxgate.domain.signature import Port, Signature

TRITON_TYPES = {
    "bool": "BOOL",
    "string": "STRING",
    "bfloat16": "BF16",
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"INT{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"UINT{bits}" for bits in (8, 16, 32, 64)},
}


def triton_faults(signature: Signature) -> Iterator[str]:
    """Yield each reason why Triton would refuse every config for this signature."""
    for side, port in required_ports(signature):
        if fault := port_fault(port):
            yield f"The {side} `{port.name}` {fault}."


def required_ports(signature: Signature) -> Iterator[tuple[str, Port]]:
    yield from (("input", port) for port in signature.inputs)
    yield from (("output", port) for port in signature.outputs)


def port_fault(port: Port) -> str | None:
    if port.dtype not in TRITON_TYPES:
        advice = "the step `remove_zipmap`" if "map<" in port.dtype else "a tensor of a plain type"
        return f"is a {port.dtype}, which Triton has no type for (use {advice})"
    if port.shape is None:
        return "has no known rank (use the step `infer_shapes`)"
    if 0 in port.shape:
        return f"is {port}, and Triton takes no dimension of 0 (export it with a dynamic one)"
    return None
