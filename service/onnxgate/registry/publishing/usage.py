"""What can be done with a version. Each answer comes from the use case that would do it."""

from dataclasses import dataclass

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Conflict, Invalid, NotFound
from onnxgate.domain.formats.layouts import LayoutOptions, arrange
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing import evidence, serving


@dataclass(frozen=True)
class Usage:
    """Each field is the reason for a refusal, or None if there is none."""

    not_served: str | None = None
    not_for_triton: str | None = None
    no_evidence: str | None = None


def usage_of(registry: Registry, actor: Actor, name: str, number: int) -> Usage:
    try:
        version = serving.get_servable(registry, actor, name, number)
    except (Conflict, NotFound) as refusal:
        return Usage(refusal.detail, refusal.detail, refusal.detail)
    not_for_triton = no_evidence = None
    try:
        for served in version.served_models():
            arrange(served, "triton", LayoutOptions())
    except (Conflict, Invalid) as refusal:
        not_for_triton = refusal.detail
    try:
        evidence.get_evidence(registry, actor, name, number)
    except Conflict as refusal:
        no_evidence = refusal.detail
    return Usage(None, not_for_triton, no_evidence)
