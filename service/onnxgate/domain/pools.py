"""Pools of workers, and the rule that says which pool runs a model's jobs."""

from collections.abc import Collection
from datetime import datetime
from typing import Annotated, NamedTuple

from pydantic import StringConstraints

from onnxgate.domain.base import Record

DEFAULT_POOL = "default"
CPU_PROVIDER = "CPUExecutionProvider"

PoolName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9._-]{0,63}$")]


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


def route_for(pool: str | None, provider: str, workers: Collection[WorkerRuntime]) -> Route:
    """A named pool is final. Otherwise a job leaves `default` only for a provider that it lacks.

    A provider that nobody has does not hold the job up, so that its report can say `error`.
    """
    if provider == CPU_PROVIDER:
        return Route(pool or DEFAULT_POOL)
    able = {worker.pool for worker in workers if provider in worker.providers}
    chosen = pool or (DEFAULT_POOL if DEFAULT_POOL in able else min(able, default=DEFAULT_POOL))
    return Route(chosen, provider if chosen in able else None)
