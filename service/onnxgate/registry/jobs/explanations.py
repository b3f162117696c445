"""Find the job that last explained a version's difference from another."""

from sqlalchemy import select

from onnxgate.domain.auth import Actor
from onnxgate.domain.jobs import JobView
from onnxgate.registry.catalog.lookup import find_model
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.queries import job_view
from onnxgate.store.tables.jobs import Job


def newest_explanation(registry: Registry, actor: Actor, name: str, number: int) -> JobView | None:
    with registry.read() as session:
        model = find_model(session, actor, name)
        query = select(Job).filter_by(model_id=model.id, version=number, kind="explain")
        query = query.where(Job.state != "cancelled").order_by(Job.id.desc())
        job = session.scalar(query.limit(1))
        return job_view(job, name) if job else None
