"""The checker and the runtime: two verdicts on whether the file is a sound model."""

from onnxgate.domain.errors import quoted
from onnxgate_workers.engine.checks.context import Finding, Gate


def onnx_checker(gate: Gate) -> Finding:
    if (fault := gate.checker_fault) is None:
        return Finding("pass", "onnx.checker accepts the model, with shape inference.")
    graph = gate.model.proto.graph
    shapeless = [
        value.name
        for value in (*graph.input, *graph.output)
        if value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape")
    ]
    hint = f" No shape is declared for {quoted(shapeless)}." if shapeless else ""
    return Finding("fail", f"onnx.checker rejects the model: {fault}{hint}")


def runtime_load(gate: Gate) -> Finding:
    if gate.trial.load_error:
        return Finding("fail", gate.trial.load_error)
    return Finding("pass", f"onnxruntime loads the model on {gate.policy.runtime.provider}.")
