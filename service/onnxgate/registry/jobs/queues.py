"""Each pool's queue: which pool a job waits in, and in what order.

Models take turns. A job's turn is one after that of its model's last queued job, and a model with
none joins the turn that is being served. Workers take the lowest turn, and then the oldest job.
"""

from functools import partial

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from onnxgate.domain.policy import Runtime
from onnxgate.domain.pools import CPU_PROVIDER, Route, route_for
from onnxgate.registry.catalog.lookup import lock_model_by_id
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.workers import running_workers
from onnxgate.store.columns import now
from onnxgate.store.database import after_commit
from onnxgate.store.tables.catalog import Model, PolicyRevision
from onnxgate.store.tables.jobs import Job

_QUEUED = Job.state == "queued"
_ROUTE_COLUMNS = (Job.requested_pool, Job.pool, Job.provider)
#: A job that was started before has had its turn, and goes first.
_RESTARTED = 0


class Rerouted(Exception):
    """The policy or the workers have changed, so the job belongs to other workers now."""


def enqueue(registry: Registry, session: Session, model: Model, job: Job) -> None:
    """Queue a job, and notify its pool after the commit. The caller holds the model's lock."""
    runtime = policy_of(session, model).runtime
    pool, provider = _route(session, runtime, job.requested_pool)
    job.turn = _RESTARTED if job.attempt else _next_turn(session, model.id, pool)
    job.state, job.pool, job.provider, job.notified_at = "queued", pool, provider, now()
    after_commit(session, partial(registry.notifier.notify, job.key, pool))


def require_same_route(session: Session, job: str, runtime: Runtime) -> None:
    """A report must come from the workers that its own revision of the policy asks for."""
    requested, *route = session.execute(select(*_ROUTE_COLUMNS).where(Job.key == job)).one()
    if _route(session, runtime, requested) != tuple(route):
        raise Rerouted


def reroute_queued_jobs(registry: Registry) -> None:
    """Move the jobs whose policy has changed, or whose provider has come or gone."""
    waiting = select(Job.model_id, *_ROUTE_COLUMNS).where(_QUEUED).distinct().subquery()
    current = (PolicyRevision.model_id == Model.id) & (
        PolicyRevision.revision == Model.policy_revision
    )
    with_policies = (
        select(PolicyRevision.document, waiting)
        .select_from(waiting)
        .join(Model, Model.id == waiting.c.model_id)
        .join(PolicyRevision, current)
    )
    with registry.read() as session:
        misplaced = [
            (model_id, requested, Route(*route))
            for policy, model_id, requested, *route in session.execute(with_policies).all()
            if _route(session, Runtime(**policy.get("runtime", {})), requested) != tuple(route)
        ]
    for model_id, requested, old in misplaced:
        jobs = (Job.model_id == model_id) & (Job.requested_pool == requested) & _QUEUED
        with registry.write() as session:
            runtime = policy_of(session, lock_model_by_id(session, model_id)).runtime
            new = _route(session, runtime, requested)
            _move(session, jobs & (Job.pool == old.pool), model_id, new)


def _move(session: Session, jobs: ColumnElement[bool], model_id: int, route: Route) -> None:
    """They keep their order. Nobody is notified, because an idle worker finds overdue jobs."""
    first = session.scalar(select(func.min(Job.turn)).where(jobs)) or 0
    turn = Job.turn - first + _next_turn(session, model_id, route.pool)
    session.execute(update(Job).where(jobs).values(turn=turn, **route._asdict()))


def _route(session: Session, runtime: Runtime, requested_pool: str | None) -> Route:
    workers = [] if runtime.provider == CPU_PROVIDER else running_workers(session)
    return route_for(requested_pool or runtime.pool, runtime.provider, workers)


def _next_turn(session: Session, model_id: int, pool: str) -> int:
    turns = select(Job.turn).where(_QUEUED, Job.pool == pool, Job.turn > _RESTARTED).limit(1)
    if (being_served := session.scalar(turns.order_by(Job.turn))) is None:
        return _RESTARTED + 1
    last = session.scalar(turns.where(Job.model_id == model_id).order_by(Job.turn.desc()))
    return being_served if last is None else last + 1
