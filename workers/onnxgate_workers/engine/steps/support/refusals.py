"""Turn a library's error into a refusal that names the node or value, and says what to try."""

import re
import time
from bisect import bisect_left
from collections.abc import Callable

from onnx import ModelProto, NodeProto

from onnxgate.domain import steps
from onnxgate.domain.errors import Problem, StepRefused, quoted
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.dataflow import values_read
from onnxgate_workers.engine.graph.value_info import ShapeConflict
from onnxgate_workers.engine.graph.walk import all_nodes, all_tensors, node_label, opsets_of
from onnxgate_workers.engine.runtime import Unrunnable

_MAX_SEARCH_SECONDS = 30
_MAX_CAUSE_LENGTH = 1000
_KEEP = "Try listing it in `keep_nodes`, or rewriting it with `replace_node` first."
_REWRITE = "Try correcting it with `set_attribute`, `set_initializer` or `replace_node` first."
#: What may help with a node, for the steps that have a better remedy than `_REWRITE`.
_ADVICE: dict[type[steps.BaseStep], str] = {
    steps.ConvertOpset: "Try another opset, or rewriting it with `replace_node` first.",
    steps.QuantizeDynamic: _KEEP,
    steps.QuantizeStatic: _KEEP,
    steps.SetShapes: "Try another size, or changing the node's constants with `set_initializer`.",
    steps.ToFloat16: _KEEP,
}


class LibraryFailure(StepRefused):
    """A refusal that quotes a library's error, and still needs `explain_failure`."""

    def __init__(self, summary: str, cause: object, node: NodeProto | None = None) -> None:
        self.cause = _one_line(cause)
        self.node = node
        super().__init__(f"{summary}: {self.cause}")


def is_about_the_model(error: Exception) -> bool:
    """A lack of memory or disk, or a missing provider, is no reason to refuse a step."""
    if isinstance(error, Problem):
        return isinstance(error, StepRefused | Unrunnable)
    return not isinstance(error, MemoryError | OSError)


def explain_failure(error: Exception, step: steps.BaseStep, model: ModelProto) -> str:
    """Why a step is refused. Refusals in our own words are complete already."""
    match error:
        case LibraryFailure():
            failure = error
        case ShapeConflict():
            failure = LibraryFailure(error.SUMMARY, error.cause)
        case Unrunnable():
            failure = LibraryFailure("Its proof cannot run the model", error.detail)
        case StepRefused():
            return error.detail
        case _:
            failure = LibraryFailure("It cannot handle this model", error)
    if node := failure.node or _mentioned_node(model, failure.cause):
        advice = f"The cause is at the {node_label(node)}. {_ADVICE.get(type(step), _REWRITE)}"
    elif weights := [name for name, _ in all_tensors(model) if _mentions(failure.cause, name)]:
        advice = f"The cause is the weight {quoted(weights)}. Try `set_initializer` or `prune`."
    else:
        opsets = ", ".join(f"opset {v} of `{domain}`" for domain, v in opsets_of(model).items())
        inputs = quoted(value.name for value in model.graph.input)
        advice = (
            f"No node was found to cause it, so look at the inputs {inputs} and at "
            f"{opsets or 'the missing opset'}. Try `set_shapes` or `convert_opset` first."
        )
    return f"{failure.detail.rstrip('.')}. {advice}"


def first_failing_node(
    model: OnnxModel, attempt: Callable[[OnnxModel], object]
) -> NodeProto | None:
    """Find by bisection the node of a sorted model from which on `attempt` raises."""
    nodes, deadline = model.proto.graph.node, time.monotonic() + _MAX_SEARCH_SECONDS

    def fails(count: int) -> bool:
        if time.monotonic() > deadline:
            raise TimeoutError
        try:
            attempt(_first_nodes(model, count))
        except Exception:  # the libraries raise every kind
            return True
        return False

    try:
        count = bisect_left(range(len(nodes)), True, key=fails)
    except TimeoutError:
        return None
    return nodes[count - 1] if count else None


def _first_nodes(model: OnnxModel, count: int) -> OnnxModel:
    part = ModelProto()
    part.CopyFrom(model.proto)
    graph = part.graph
    del graph.node[count:], graph.output[:]
    read = values_read(graph)
    for name in (name for node in graph.node for name in node.output if name and name not in read):
        graph.output.add(name=name)
    return OnnxModel(part, model.payloads, model.data_files)


def _mentioned_node(model: ModelProto, text: str) -> NodeProto | None:
    """The node that a message names: by its name, else by a value, else by its operator."""
    nodes = list(all_nodes(model))
    typed = [node for node in nodes if _mentions(text, node.op_type)]
    found = [node for node in typed if _mentions(text, node.name)]
    found = found or [n for n in nodes if any(_quotes(text, x) for x in (n.name, *n.output))]
    found = found or [n for n in typed or nodes if any(_quotes(text, x) for x in n.input)]
    return next(iter(found or typed), None)


def _mentions(text: str, name: str) -> bool:
    return bool(name and name in text and re.search(rf"(?<!\w){re.escape(name)}(?![\w/])", text))


def _quotes(text: str, name: str) -> bool:
    """A value may be called `input` or `shape`, so the bare word says nothing."""
    return bool(name) and any(f"{a}{name}{b}" in text for a, b in ("''", '""', "``", "()"))


def _one_line(cause: object) -> str:
    """Of a chain of exceptions, the first one says most."""
    while isinstance(cause, BaseException) and cause.__cause__:
        cause = cause.__cause__
    return " ".join(str(cause).split())[:_MAX_CAUSE_LENGTH] or type(cause).__name__
