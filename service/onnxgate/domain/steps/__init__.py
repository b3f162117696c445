"""The edit steps. Each one's schema, help and reference entry come from its type."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, get_args

from pydantic import Field

from onnxgate.domain.steps.base import BaseStep, Effect, FittableStep
from onnxgate.domain.steps.batching import DynamicBatch
from onnxgate.domain.steps.conversion import ConvertOpset, SetIrVersion, Simplify
from onnxgate.domain.steps.float16 import ToFloat16
from onnxgate.domain.steps.interface import (
    AddOutputs,
    Extract,
    RemoveInitializerInputs,
    RemoveOutputs,
    SetMetadata,
)
from onnxgate.domain.steps.naming import Rename, StandardizeNames
from onnxgate.domain.steps.quantization import QuantizeDynamic
from onnxgate.domain.steps.repair import Prune, Toposort, UniqueNodeNames
from onnxgate.domain.steps.shapes import InferShapes, SetShapes
from onnxgate.domain.steps.static_quantization import QuantizeStatic
from onnxgate.domain.steps.storage import Externalize, Internalize, PackRawData
from onnxgate.domain.steps.surgery import (
    InsertNode,
    RemoveNode,
    RenameNodes,
    ReplaceNode,
    SetAttribute,
    SetInitializer,
)
from onnxgate.domain.steps.transposing import TransposeAround
from onnxgate.domain.steps.zipmap import RemoveZipmap

__all__ = [
    "AddOutputs",
    "BaseStep",
    "ConvertOpset",
    "DynamicBatch",
    "Effect",
    "Externalize",
    "Extract",
    "FittableStep",
    "InferShapes",
    "InsertNode",
    "Internalize",
    "PackRawData",
    "Prune",
    "QuantizeDynamic",
    "QuantizeStatic",
    "RemoveInitializerInputs",
    "RemoveNode",
    "RemoveOutputs",
    "RemoveZipmap",
    "Rename",
    "RenameNodes",
    "ReplaceNode",
    "SetAttribute",
    "SetInitializer",
    "SetIrVersion",
    "SetMetadata",
    "SetShapes",
    "Simplify",
    "StandardizeNames",
    "Step",
    "ToFloat16",
    "Toposort",
    "TransposeAround",
    "UniqueNodeNames",
    "effect_of",
    "stored_step_effect",
]

Step = Annotated[
    Rename
    | StandardizeNames
    | ReplaceNode
    | InsertNode
    | RemoveNode
    | SetAttribute
    | SetInitializer
    | RenameNodes
    | TransposeAround
    | AddOutputs
    | RemoveOutputs
    | Extract
    | RemoveInitializerInputs
    | RemoveZipmap
    | SetMetadata
    | DynamicBatch
    | SetShapes
    | InferShapes
    | Toposort
    | UniqueNodeNames
    | Prune
    | PackRawData
    | Externalize
    | Internalize
    | Simplify
    | ConvertOpset
    | SetIrVersion
    | ToFloat16
    | QuantizeDynamic
    | QuantizeStatic,
    Field(discriminator="op"),
]


def effect_of(steps: Iterable[BaseStep]) -> Effect:
    return max((step.effect for step in steps), default=Effect.EXACT)


def stored_step_effect(step: Mapping[str, Any]) -> Effect:
    return _EFFECTS.get(step["op"], Effect.CHANGES)


_EFFECTS: dict[str, Effect] = {
    get_args(kind.__annotations__["op"])[0]: kind.effect for kind in get_args(get_args(Step)[0])
}
