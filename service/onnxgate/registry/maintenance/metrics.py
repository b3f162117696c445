"""Prometheus metrics. They come from the database, so every API process gives the same ones."""

import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any, get_args

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from sqlalchemy import ColumnElement, case, func, literal_column, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from onnxgate.domain.job_kinds import JobKind
from onnxgate.domain.jobs import ACTIVE_STATES
from onnxgate.domain.reports import Verdict
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.workers import running_workers
from onnxgate.store.columns import now
from onnxgate.store.database import allow_long_pauses
from onnxgate.store.tables.jobs import Job

BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800)
_KINDS: tuple[str, ...] = get_args(JobKind)
_ENDS = ("done", "failed", "cancelled")
_TIMES = {
    "onnxgate_job_wait_seconds": "From a job's acceptance to its first start.",
    "onnxgate_job_run_seconds": "From a job's first start to its end.",
}
#: Ids are not committed in order, but none is still on its way after this long.
_SETTLED_AFTER = timedelta(minutes=10)


@dataclass
class _Totals:
    """Sums over jobs that have ended, which never change again."""

    ends: Counter[tuple[str, str]] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    buckets: Counter[tuple[str, str, int]] = field(default_factory=Counter)
    seconds: Counter[tuple[str, str]] = field(default_factory=Counter)

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(**{name: mine + vars(other)[name] for name, mine in vars(self).items()})


class JobMetrics:
    """A collector that sums old jobs once, so that a scrape reads only recent ones."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._lock = threading.Lock()
        self._settled = _Totals()
        self._settled_to = 0

    def collect(self) -> Iterator[Metric]:
        with self._lock, self._registry.read() as session:
            if (last_id := _last_settled_id(session)) > self._settled_to:
                if not self._settled_to:  # the whole history
                    allow_long_pauses(session.connection())
                self._settled += _totals(session, Job.id.between(self._settled_to + 1, last_id))
                self._settled_to = last_id
            totals = self._settled + _totals(session, Job.id > self._settled_to)
            gauges = [*_queue(session), *_pools(session)]
        yield from gauges
        yield from _counters(totals)
        yield from _histograms(totals)


def _queue(session: Session) -> Iterator[Metric]:
    by_state = select(Job.state, func.count(), func.min(Job.created_at))
    rows = session.execute(by_state.where(Job.state.in_(ACTIVE_STATES)).group_by(Job.state))
    found = {state: (count, since) for state, count, since in rows}
    queued, since = found.get("queued", (0, None))
    running, _ = found.get("running", (0, None))
    age = (now() - since).total_seconds() if since else 0
    yield GaugeMetricFamily("onnxgate_queue_depth", "Jobs that wait for a worker.", queued)
    yield GaugeMetricFamily("onnxgate_queue_age_seconds", "The oldest queued job's age.", age)
    yield GaugeMetricFamily("onnxgate_jobs_running", "Jobs that are running.", running)


def _pools(session: Session) -> Iterator[Metric]:
    workers = running_workers(session)
    yield GaugeMetricFamily("onnxgate_workers", "Workers that were seen lately.", len(workers))
    by_runtime = GaugeMetricFamily(
        "onnxgate_pool_workers", "Workers, by runtime.", labels=["pool", "onnxruntime", "providers"]
    )
    runtimes = Counter((w.pool, w.onnxruntime, ",".join(w.providers)) for w in workers)
    for labels, count in runtimes.items():
        by_runtime.add_metric(labels, count)
    yield by_runtime

    by_pool = select(Job.pool, func.count()).where(Job.state == "queued").group_by(Job.pool)
    depths = {worker.pool: 0 for worker in workers} | dict(session.execute(by_pool).all())
    depth = GaugeMetricFamily("onnxgate_pool_queue_depth", "Jobs that wait.", labels=["pool"])
    for pool, count in depths.items():
        depth.add_metric([pool], count)
    yield depth


def _counters(totals: _Totals) -> Iterator[Metric]:
    ends = CounterMetricFamily("onnxgate_jobs", "Jobs that have ended.", labels=["kind", "state"])
    for labels in ((kind, state) for kind in _KINDS for state in _ENDS):
        ends.add_metric(labels, totals.ends[labels])
    yield ends
    verdicts = CounterMetricFamily("onnxgate_verdicts", "Ended jobs' verdicts.", labels=["verdict"])
    for verdict in get_args(Verdict):
        verdicts.add_metric([verdict], totals.verdicts[verdict])
    yield verdicts


def _histograms(totals: _Totals) -> Iterator[Metric]:
    bounds = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]
    for name, meaning in _TIMES.items():
        family = HistogramMetricFamily(name, meaning, labels=["kind"])
        for kind in _KINDS:
            counts = accumulate(totals.buckets[name, kind, index] for index in range(len(bounds)))
            family.add_metric(
                [kind], list(zip(bounds, counts, strict=True)), totals.seconds[name, kind]
            )
        yield family


def _last_settled_id(session: Session) -> int:
    """An id up to which every job has ended."""
    old = select(Job.id).where(Job.created_at < now() - _SETTLED_AFTER).order_by(Job.id.desc())
    last_id = session.scalar(old.limit(1)) or 0
    for state in ACTIVE_STATES:
        if first := session.scalar(select(func.min(Job.id)).where(Job.state == state)):
            last_id = min(last_id, first - 1)
    return last_id


def _totals(session: Session, which: ColumnElement[bool]) -> _Totals:
    wait = _seconds(session, Job.created_at, Job.started_at)
    run = _seconds(session, Job.started_at, Job.finished_at)
    labels = (Job.kind, Job.state, Job.verdict)
    query = (
        select(func.count(), *labels)
        .add_columns(_bucket(wait).label("waited"), func.sum(wait))
        .add_columns(_bucket(run).label("ran"), func.sum(run))
        .where(which, Job.finished_at.is_not(None))
        .group_by(*labels, literal_column("waited"), literal_column("ran"))
    )
    totals = _Totals()
    for count, kind, state, verdict, *times in session.execute(query):
        totals.ends[kind, state] += count
        totals.verdicts[verdict] += count
        for name, bucket, seconds in zip(_TIMES, times[::2], times[1::2], strict=True):
            if seconds is not None:  # a job can be cancelled before it starts
                totals.buckets[name, kind, bucket] += count
                totals.seconds[name, kind] += seconds
    return totals


def _seconds(
    session: Session,
    start: InstrumentedAttribute[datetime] | InstrumentedAttribute[datetime | None],
    end: InstrumentedAttribute[datetime | None],
) -> ColumnElement[Any]:
    if session.get_bind().dialect.name == "sqlite":
        return (func.julianday(end) - func.julianday(start)) * 86400.0
    return func.date_part("epoch", end - start)


def _bucket(seconds: ColumnElement[Any]) -> ColumnElement[Any]:
    within = ((seconds <= bound, index) for index, bound in enumerate(BUCKETS))
    return case((seconds.is_(None), None), *within, else_=len(BUCKETS))
