"""Whether onnx.checker accepts the model, and whether onnxruntime loads it."""

from onnxgate.domain.errors import counted, quoted
from onnxgate_workers.engine.checks.context import Assessment, CheckContext

_MAX_LISTED_NODES = 1000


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
    run, provider = context.candidate_run, context.policy.runtime.provider
    if run.load_error:
        return Assessment("fail", run.load_error)
    loads = f"onnxruntime loads the model on {provider}."
    if run.cpu_nodes is None:
        return Assessment("pass", f"{loads} This release does not say which nodes use the CPU.")
    if not run.cpu_nodes:
        return Assessment("pass", loads)
    # No warning: onnxruntime keeps the arithmetic on shapes there on purpose.
    count = len(run.cpu_nodes)
    return Assessment(
        "pass",
        f"{loads} It leaves {counted(count, 'node')} to the CPU: {quoted(run.cpu_nodes)}.",
        {"cpu_node_count": count, "cpu_nodes": run.cpu_nodes[:_MAX_LISTED_NODES]},
    )
