"""The module being built for one graph, and what each ONNX name stands for in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from onnx import GraphProto, TensorProto, TypeProto
from onnx.checker import ValidationError
from torch import fx, nn

from onnxgate.domain.errors import Invalid
from onnxgate_workers.engine.pytorch.identifiers import IdentifierAllocator, argument_names
from onnxgate_workers.engine.pytorch.preparation import Opsets, type_of
from onnxgate_workers.engine.pytorch.tensors import COMPUTED, read_tensor

_MODULE_ATTRIBUTES = {"meta", *dir(fx.GraphModule(nn.Module(), fx.Graph()))}


class ModuleBuilder:
    """Builds one `GraphModule`."""

    def __init__(self, parent: "ModuleBuilder | None" = None) -> None:
        self.parent = parent
        self.graph = fx.Graph()
        self.root = nn.Module()
        #: For each value taken from the graph around this one, the argument that brings it in.
        self.captured: dict[fx.Node, fx.Node] = {}
        self._arguments = argument_names()
        self._attributes = IdentifierAllocator(_MODULE_ATTRIBUTES)

    def argument(self, name: str) -> fx.Node:
        return self.graph.placeholder(self._arguments.claim(name, "input"))

    def attribute(self, name: str, value: torch.Tensor | nn.Module) -> fx.Node:
        name = self._attributes.claim(name, "tensor")
        if isinstance(value, nn.Parameter | nn.Module):
            setattr(self.root, name, value)
        else:
            self.root.register_buffer(name, value)
        return self.graph.get_attr(name)

    def reach(self, value: fx.Node) -> fx.Node:
        """The value as this graph sees it. Those of outer graphs become leading arguments."""
        if value.graph is self.graph or self.parent is None:
            return value
        outer = self.parent.reach(value)
        if outer not in self.captured:
            last = next(reversed(self.captured.values()), None)
            place = self.graph.inserting_after(last) if last else self.graph.inserting_before()
            with place:
                self.captured[outer] = self.argument(outer.name)
        return self.captured[outer]

    def finish(self, result: Any) -> fx.GraphModule:
        self.graph.output(result)
        return fx.GraphModule(self.root, self.graph)


@dataclass
class StoredTensor:
    """A tensor stored in the model. It is added to its owner's state on first use."""

    name: str
    stored: TensorProto
    owner: ModuleBuilder
    folder: Path
    _node: fx.Node | None = None

    def read(self) -> torch.Tensor:
        try:
            return read_tensor(self.stored, self.folder)
        except (ValidationError, ValueError) as error:
            detail = f"The tensor `{self.name}` cannot be read: {error}"
            raise Invalid("unsupported_model", detail) from error

    def node(self, trainable: bool) -> fx.Node:
        """A buffer, which becomes a parameter as soon as any node uses it as a weight."""
        if self._node is None:
            self._node = self.owner.attribute(self.name, self.read())
        name = str(self._node.target)
        tensor = getattr(self.owner.root, name)
        if trainable and not isinstance(tensor, nn.Parameter) and _is_trainable(tensor):
            setattr(self.owner.root, name, nn.Parameter(tensor))
        return self._node


def _is_trainable(tensor: torch.Tensor) -> bool:
    is_float = tensor.is_floating_point() and tensor.dtype in COMPUTED.values()
    # An infinity marks a mask, which weight decay would fill with NaN.
    return is_float and bool(tensor.isfinite().all())


#: None stands for an input that is left out, and for the outputs of a node that was refused.
Binding = fx.Node | StoredTensor | None


@dataclass
class Scope:
    """The names of one graph or function body."""

    builder: ModuleBuilder
    opsets: Opsets
    outer: "Scope | None" = None
    values: dict[str, Binding] = field(default_factory=dict)
    types: dict[str, TypeProto] = field(default_factory=dict)

    def learn_types(self, graph: GraphProto) -> None:
        for value in (*graph.output, *graph.value_info, *graph.input):
            if value.type.WhichOneof("value"):
                self.types[value.name] = value.type

    def define(self, names: Sequence[str], values: Sequence[Binding]) -> None:
        """Empty names, which mark outputs that are left out, have no value."""
        self.values.update(zip(filter(None, names), values, strict=False))

    def value(self, name: str) -> Binding:
        if not name or name in self.values:
            return self.values.get(name)
        if self.outer is None:
            raise Invalid("unsupported_model", f"Nothing in the graph produces `{name}`.")
        return self.outer.value(name)

    def type(self, name: str) -> TypeProto:
        """An empty message where the type is not known."""
        if isinstance(value := self.values.get(name), StoredTensor):
            return type_of(value.stored)
        if name in self.types or name in self.values or self.outer is None:
            return self.types.get(name, TypeProto())
        return self.outer.type(name)


def constant_tensor(attributes: Mapping[str, Any]) -> TensorProto | None:
    """What a Constant node holds, unless that is sparse or text."""
    for name, value in attributes.items():
        if name == "value" and isinstance(value, TensorProto):
            return value
        dims, items = ([len(value)], value) if isinstance(value, list) else ([], [value])
        if name in ("value_int", "value_ints"):
            return TensorProto(data_type=TensorProto.INT64, dims=dims, int64_data=items)
        if name in ("value_float", "value_floats"):
            return TensorProto(data_type=TensorProto.FLOAT, dims=dims, float_data=items)
    return None
