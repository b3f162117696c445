"""A request's registry and caller, and the role that its route requires."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from flask import current_app, g

from onnxgate.domain.auth import Actor, Role
from onnxgate.registry import Registry

ViewT = TypeVar("ViewT", bound=Callable[..., Any])

#: `anyone` needs no bearer token: the route is public, or authenticates its caller itself.
Access = Role | Literal["anyone"]
EXTENSION = "onnxgate"


def current_registry() -> Registry:
    registry: Registry = current_app.extensions[EXTENSION]
    return registry


def current_actor() -> Actor:
    actor: Actor = g.actor
    return actor


def allow(access: Access) -> Callable[[ViewT], ViewT]:
    """Set the lowest role that may call a route. A route without one refuses everybody."""

    def mark(view: ViewT) -> ViewT:
        vars(view)["access"] = access
        return view

    return mark


def access_of(view: Callable[..., Any]) -> Access | None:
    return getattr(view, "access", None)
