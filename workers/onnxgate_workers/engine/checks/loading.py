"""Whether onnx.checker accepts the model, and whether onnxruntime loads it."""

from onnxgate.domain.errors import quoted
from onnxgate_workers.engine.checks.context import Assessment, CheckContext


def onnx_checker(context: CheckContext) -> Assessment:
    if (fault := context.checker_fault) is None:
        return Assessment("pass", "onnx.checker accepts the model, with shape inference.")
    graph = context.model.proto.graph
    shapeless = [
        value.name
        for value in (*graph.input, *graph.output)
        if value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape")
    ]
    hint = f" No shape is declared for {quoted(shapeless)}." if shapeless else ""
    return Assessment("fail", f"onnx.checker rejects the model: {fault}{hint}")


def runtime_load(context: CheckContext) -> Assessment:
    if context.candidate_run.load_error:
        return Assessment("fail", context.candidate_run.load_error)
    return Assessment("pass", f"onnxruntime loads the model on {context.policy.runtime.provider}.")
