"""A converter is a torch function whose signature says which nodes it can replace.

Positional parameters take the node's inputs. Any parameter takes the attribute of its name, in
snake case, and a `Literal` annotation lists the values that it supports. A function annotated to
return a tuple returns one item per output.
"""

import inspect
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args, get_origin, get_type_hints

import torch
from onnx import AttributeProto, NodeProto, TensorProto, TypeProto, helper

from onnxgate_workers.engine.pytorch.tensors import (
    COMPUTED,
    STORED,
    element_type,
    element_type_name,
)

Function = Callable[..., Any]

#: The name of a parameter that takes the number of the node's outputs.
OUTPUT_COUNT = "output_count"

_UNREADABLE = {
    AttributeProto.UNDEFINED,
    AttributeProto.GRAPHS,
    AttributeProto.TENSORS,
    AttributeProto.SPARSE_TENSOR,
    AttributeProto.SPARSE_TENSORS,
    AttributeProto.TYPE_PROTO,
    AttributeProto.TYPE_PROTOS,
}


@dataclass(frozen=True)
class TypedNode:
    """A node, with what is known of its values before the model runs."""

    proto: NodeProto
    input_types: Sequence[TypeProto]
    output_types: Sequence[TypeProto]
    constants: Sequence[TensorProto | None]

    @cached_property
    def attributes(self) -> Mapping[str, Any]:
        readable = (entry for entry in self.proto.attribute if entry.type not in _UNREADABLE)
        return {entry.name: _decoded(helper.get_attribute_value(entry)) for entry in readable}

    def has_input(self, position: int) -> bool:
        return position < len(self.proto.input) and bool(self.proto.input[position])

    def rank(self, position: int) -> int | None:
        tensor = self.input_types[position].tensor_type
        return len(tensor.shape.dim) if tensor.HasField("shape") else None


@dataclass(frozen=True)
class Converter:
    function: Function
    #: Attributes that cannot change the result.
    ignores: Collection[str] = ()
    #: Yields what else is unsupported about a node, each as a phrase that can follow "with".
    check: Callable[[TypedNode], Iterable[str]] | None = None
    types: Collection[int] = frozenset(COMPUTED)
    #: Gives further arguments that follow from the node, but are not among its attributes.
    derive: Callable[[TypedNode], dict[str, Any]] | None = None

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """Empty for a function built into torch, which takes inputs and nothing else."""
        native = not inspect.isfunction(self.function)
        return {} if native else inspect.signature(self.function).parameters

    @cached_property
    def _hints(self) -> Mapping[str, Any]:
        return get_type_hints(self.function, include_extras=True) if self.parameters else {}

    @property
    def returns_tuple(self) -> bool:
        returned = self._hints.get("return")
        return tuple in (returned, get_origin(returned))

    def input_name(self, position: int) -> str | None:
        """The name of the parameter that takes this input."""
        for index, parameter in enumerate(self.parameters.values()):
            if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
                break
            if index == position or parameter.kind is parameter.VAR_POSITIONAL:
                return parameter.name
        return None

    def annotation(self, name: str | None) -> list[Any]:
        """The parameter's annotation, and every type and mark within it."""
        return list(_parts(self._hints.get(name or "")))

    def problems(self, node: TypedNode) -> Iterator[str]:
        """Yield every reason why the function cannot replace this node."""
        for attribute in node.proto.attribute:
            if attribute.name not in self.ignores:
                yield from self._attribute_problems(attribute.name, node)
        for position, name in enumerate(node.proto.input):
            if name and self.parameters and self.input_name(position) is None:
                yield f"input {position + 1}"
        given = {self.input_name(position) for position in range(len(node.proto.input))}
        given |= {OUTPUT_COUNT, *(_snake_case(entry.name) for entry in node.proto.attribute)}
        for parameter in self.parameters.values():
            variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if (
                parameter.default is parameter.empty
                and not variadic
                and parameter.name not in given
            ):
                yield f"no `{parameter.name}`"
        if not self.returns_tuple and any(node.proto.output[1:]):
            yield "more than one output"
        for code in dict.fromkeys(map(element_type, (*node.input_types, *node.output_types))):
            if code is not None and code not in self.types:
                yield f"type {element_type_name(code)}"
        if self.check:
            yield from self.check(node)

    def _attribute_problems(self, attribute: str, node: TypedNode) -> Iterator[str]:
        name = _snake_case(attribute)
        inputs = {self.input_name(index) for index, given in enumerate(node.proto.input) if given}
        if name not in self.parameters or name in inputs or attribute not in node.attributes:
            yield f"attribute `{attribute}`"
            return
        value, parts = node.attributes[attribute], self.annotation(name)
        choices = [c for part in parts if get_origin(part) is Literal for c in get_args(part)]
        if choices and value not in choices:
            yield f"attribute `{attribute}` = {value!r}"
        if torch.dtype in parts and value and value not in self.types:
            yield f"type {element_type_name(value)}"
        if isinstance(value, TensorProto) and value.data_type not in self.types:
            yield f"type {element_type_name(value.data_type)}"

    def keywords(self, node: TypedNode) -> dict[str, Any]:
        """The attributes as arguments, without those that repeat the function's defaults."""
        arguments = self.derive(node) if self.derive else {}
        for attribute, value in node.attributes.items():
            if attribute in self.ignores:
                continue
            name = _snake_case(attribute)
            if torch.dtype in self.annotation(name):
                value = STORED.get(value)
            elif bool in self.annotation(name):
                value = bool(value)
            if value != self.parameters[name].default:
                arguments[name] = value
        if OUTPUT_COUNT in self.parameters:
            arguments[OUTPUT_COUNT] = len(node.proto.output)
        return {name: arguments[name] for name in self.parameters if name in arguments}


#: By operator and the opset from which the entry applies. Of a list, the first that fits wins.
Family = Mapping[tuple[str, int], Function | Converter | list[Function | Converter]]


def any_type(function: Function, ignores: Collection[str] = ()) -> Converter:
    """For a function that also works on the types that torch can only store."""
    return Converter(function, ignores, types=frozenset(STORED))


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) is not Literal:
        for argument in get_args(annotation):
            yield from _parts(argument)
