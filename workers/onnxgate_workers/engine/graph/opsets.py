"""A model's opset imports, and the operator schemas that they select."""

import onnx
from onnx import ModelProto, NodeProto
from onnx.defs import OpSchema

from onnxgate.domain.errors import StepRefused
from onnxgate_workers.engine.graph.walk import DEFAULT_DOMAIN, canonical_domain, opsets_of

#: The version at which a domain is imported when a model first needs it. Others start at 1.
DEFAULT_OPSETS = {DEFAULT_DOMAIN: 17, "ai.onnx.ml": 3}


def import_domain(model: ModelProto, domain: str, version: int | None = None) -> list[str]:
    """Import a domain unless the model does already. Return a note if it was added."""
    name = domain or DEFAULT_DOMAIN
    if name in opsets_of(model):
        return []
    version = version or DEFAULT_OPSETS.get(name, 1)
    model.opset_import.add(domain=canonical_domain(name), version=version)
    return [f"The model now needs the operators of `{name}`, version {version}."]


def require_opset(model: ModelProto, minimum: int, purpose: str) -> None:
    if (opset := opsets_of(model).get(DEFAULT_DOMAIN, minimum)) < minimum:
        raise StepRefused(
            f"{purpose} needs opset {minimum}, and the model has opset {opset}. Apply "
            "`convert_opset` first."
        )


def schema_of(model: ModelProto, node: NodeProto) -> OpSchema | None:
    version = opsets_of(model).get(node.domain or DEFAULT_DOMAIN)
    return None if version is None else schema_at(node, version)


def schema_at(node: NodeProto, version: int) -> OpSchema | None:
    domain = canonical_domain(node.domain)
    try:
        return onnx.defs.get_schema(node.op_type, min(version, 2**31 - 1), domain)
    except onnx.defs.SchemaError:
        return None
