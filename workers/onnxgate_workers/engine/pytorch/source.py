"""Writes a converted model as `model.py`.

Text from the model reaches the file in two ways only: as an identifier made by
`IdentifierAllocator`, and as a literal made by `_literal`.
"""

import builtins
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx, nn

from onnxgate_workers.engine.pytorch.build import ConvertedModel
from onnxgate_workers.engine.pytorch.definitions import Definitions, Import
from onnxgate_workers.engine.pytorch.identifiers import IdentifierAllocator

LINE_WIDTH = 100
#: Values that are no longer needed are deleted a line at a time: few lines, little memory held.
DELETE_WIDTH = 50

_HEADER = '''"""A PyTorch model that onnxgate converted from ONNX. It needs torch and safetensors.

`load()` returns the module. Call it with the tensors that INPUTS names, in that order. It returns
those that OUTPUTS names: one as it is, several as a tuple.
"""'''

_IMPORTS = (
    Import("torch", None, None),
    Import("pathlib", "Path", None),
    Import("safetensors.torch", "load_file", None),
)

_LOAD = '''def load(weights=Path(__file__).with_name("model.safetensors"), device="cpu"):
    """Return the model with its weights."""
    with torch.device("meta"):
        model = Model()
    model.load_state_dict(load_file(weights, device=str(device)), assign=True)
    return model.eval()'''

#: What model.py defines or relies on, whichever converters it holds.
_GLOBALS = {"load", "Model", "INPUTS", "OUTPUTS", *dir(builtins)} - {"input"}

_SYNTAX: Mapping[Any, str] = {
    operator.add: "{} + {}",
    operator.sub: "{} - {}",
    operator.mul: "{} * {}",
    operator.getitem: "{}[{}]",
}


def render(converted: ConvertedModel) -> str:
    definitions = Definitions(_IMPORTS)
    modules = [
        module for module in converted.module.modules() if isinstance(module, fx.GraphModule)
    ]
    calls = (
        node for module in modules for node in module.graph.nodes if node.op == "call_function"
    )
    functions = dict.fromkeys(node.target for node in calls if node.target not in _SYNTAX)
    expressions = {function: definitions.include(function) for function in functions}
    if clashes := sorted(definitions.names & _GLOBALS):
        raise ValueError(f"`{clashes[0]}` is taken in model.py. Rename it in the converter.")

    reserved = _GLOBALS | definitions.names
    class_names = IdentifierAllocator(reserved)
    classes: dict[nn.Module, str] = {
        module: class_names.claim("Subgraph") for module in modules[1:]
    }
    classes[converted.module] = "Model"
    interface = (
        _statement("INPUTS = [", [_literal(value.name) for value in converted.inputs], "]", 0),
        _statement("OUTPUTS = [", [_literal(value.name) for value in converted.outputs], "]", 0),
    )
    opening = "\n\n".join([_HEADER, definitions.imports, "\n".join(interface)])
    bodies = [_class(module, classes, _ForwardWriter(expressions, reserved)) for module in modules]
    return "\n\n\n".join([opening, _LOAD, *bodies, *definitions.sources]) + "\n"


def _class(
    module: fx.GraphModule, classes: Mapping[nn.Module, str], forward: "_ForwardWriter"
) -> str:
    members = {name: _empty("Parameter", t) for name, t in module.named_parameters(recurse=False)}
    members |= {name: _empty("Buffer", t) for name, t in module.named_buffers(recurse=False)}
    members |= {name: f"{classes[child]}()" for name, child in module.named_children()}
    lines = [f"class {classes[module]}(torch.nn.Module):"]
    if members:
        lines += ["    def __init__(self):", "        super().__init__()"]
        lines += [_statement(f"self.{name} = {value}") for name, value in members.items()]
        lines += [""]
    return "\n".join([*lines, *forward.lines(module.graph)])


def _empty(kind: str, tensor: torch.Tensor) -> str:
    dtype = "" if tensor.dtype == torch.float32 else f", dtype={tensor.dtype}"
    return f"torch.nn.{kind}(torch.empty({list(tensor.shape)}{dtype}))"


class _ForwardWriter:
    """Writes one `forward` method."""

    def __init__(self, functions: Mapping[Any, str], reserved: set[str]) -> None:
        self._functions = functions
        self._names = IdentifierAllocator(reserved)
        self._expressions: dict[fx.Node, str] = {}

    def lines(self, graph: fx.Graph) -> Iterator[str]:
        arguments = [node for node in graph.nodes if node.op == "placeholder"]
        self._expressions |= {node: self._names.claim(str(node.target)) for node in arguments}
        yield _statement("def forward(", ["self", *self._expressions.values()], "):", 1)

        last_reader = {source: node for node in graph.nodes for source in node.all_input_nodes}
        unused: list[str] = []
        for node in graph.nodes:
            if node.op == "get_attr":
                self._expressions[node] = f"self.{node.target}"
            elif node.op == "call_function":
                if len(names := ", ".join(unused)) >= DELETE_WIDTH:
                    yield _statement(f"del {names}")
                    unused = []
                yield self._call(node)
                unused += [
                    self._expressions[source]
                    for source in node.all_input_nodes
                    if source.op == "call_function" and last_reader[source] is node
                ]
            elif node.op == "output":
                yield _statement(f"return {self._expression(node.args[0])}")

    def _call(self, node: fx.Node) -> str:
        name = self._expressions[node] = self._names.claim(getattr(node.target, "__name__", ""))
        arguments = [self._expression(argument) for argument in node.args]
        if node.target in _SYNTAX:
            return _statement(f"{name} = {_SYNTAX[node.target].format(*arguments)}")
        arguments += [f"{key}={self._expression(value)}" for key, value in node.kwargs.items()]
        return _statement(f"{name} = {self._functions[node.target]}(", arguments, ")")

    def _expression(self, value: Any) -> str:
        if isinstance(value, fx.Node):
            return self._expressions[value]
        if isinstance(value, list):
            return f"[{', '.join(map(self._expression, value))}]"
        if isinstance(value, tuple):
            items = ", ".join(map(self._expression, value))
            return f"({items},)" if len(value) == 1 else f"({items})"
        return _literal(value)


def _literal(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, str | int | float | torch.dtype):
        return ascii(value)
    raise TypeError(f"{type(value).__name__} cannot be written as a literal")


def _statement(opening: str, items: Sequence[str] = (), closing: str = "", depth: int = 2) -> str:
    """One line if it fits, else one item per line."""
    indent = "    " * depth
    line = f"{indent}{opening}{', '.join(items)}{closing}"
    if len(line) <= LINE_WIDTH or not items:
        return line
    return "\n".join(
        [indent + opening, *(f"{indent}    {item}," for item in items), indent + closing]
    )
