"""Pools of workers, and the rule that says which pool runs a model's jobs."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Annotated, NamedTuple

from pydantic import StringConstraints

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Invalid

DEFAULT_POOL = "default"
CPU_PROVIDER = "CPUExecutionProvider"

_POOL_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
PoolName = Annotated[str, StringConstraints(pattern=_POOL_NAME)]


class WorkerRuntime(Record):
    """What a worker runs models with."""

    pool: str = DEFAULT_POOL
    onnxruntime: str
    """Its version."""
    providers: list[str]


class WorkerView(WorkerRuntime):
    name: str
    """Its host name and process id."""
    seen_at: datetime


class Route(NamedTuple):
    """Which workers may take a job."""

    pool: str
    provider: str | None = None
    """If set, only those in the pool that have it."""


def pool_name(text: str) -> str:
    if not re.fullmatch(_POOL_NAME, text):
        raise Invalid(
            "invalid_name",
            f"`{text}` is not a pool's name. Use up to 64 letters, digits, `.`, `_` and `-`.",
        )
    return text


def route_for(pool: str | None, provider: str, workers: Collection[WorkerRuntime]) -> Route:
    """A named pool is final. Otherwise a job leaves `default` only for a provider that it lacks.

    A provider that nobody has does not hold the job up, so that its report can say `error`.
    """
    if provider == CPU_PROVIDER:
        return Route(pool or DEFAULT_POOL)
    able = {worker.pool for worker in workers if provider in worker.providers}
    chosen = pool or (DEFAULT_POOL if DEFAULT_POOL in able else min(able, default=DEFAULT_POOL))
    return Route(chosen, provider if chosen in able else None)


def why_waiting(pool: str, running: Collection[str]) -> str | None:
    """Why a queued job cannot start. Where nobody uses pools, it only waits for a worker."""
    if pool in running or (pool == DEFAULT_POOL and not running):
        return None
    return (
        f"Waiting: the pool `{pool}` has no worker. "
        f"Start one with `onnxgate worker --runtime {pool}`."
    )
