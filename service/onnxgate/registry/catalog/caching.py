"""Reuse the result of a read for as long as its model is unchanged."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

from sqlalchemy import bindparam, select

from onnxgate.domain.auth import Actor
from onnxgate.registry.context import Registry
from onnxgate.store.tables.catalog import Model

T = TypeVar("T")
#: Takes a registry, a caller, a model's name, and a version or an alias.
Read = Callable[[Registry, Actor, str, str], T]

_STAMP = select(Model.stamp).where(Model.name == bindparam("name"))


def cached_until_model_changes(size: int) -> Callable[[Read[T]], Read[T]]:
    """Keep `size` results, each for the caller who was allowed to read it. Don't change them."""

    def decorate(read: Read[T]) -> Read[T]:
        @lru_cache(maxsize=size)
        def read_at(stamp: int | None, registry: Registry, actor: Actor, name: str, ref: str) -> T:
            return read(registry, actor, name, ref)

        @wraps(read)
        def read_now(registry: Registry, actor: Actor, name: str, ref: str) -> T:
            row = registry.database.one(_STAMP, name=name)
            return read_at(row[0] if row else None, registry, actor, name, ref)

        return read_now

    return decorate
