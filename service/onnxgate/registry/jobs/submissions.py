"""Accept work: commit the job's row, then notify a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Conflict, Invalid
from onnxgate.domain.explanation import ExplainRequest
from onnxgate.domain.exports import ExportRequest
from onnxgate.domain.goldens import GENERATE, GoldenMode, GoldensRequest, golden_mode
from onnxgate.domain.job_kinds import (
    JOB_KINDS,
    CheckSpec,
    EditSpec,
    ExplainSpec,
    ExportSpec,
    GoldensSource,
    GoldensSpec,
    JobKind,
    JobSpec,
    UploadSpec,
)
from onnxgate.domain.jobs import EditRequest, JobView, Publishing, PushRequest, RecheckRequest
from onnxgate.domain.parts import choose_graph
from onnxgate.domain.policy import Policy
from onnxgate.domain.selection import FileSelection
from onnxgate.registry.catalog.lookup import find_version, lock_model
from onnxgate.registry.catalog.models import lock_or_create_model
from onnxgate.registry.catalog.policies import policy_of, require_may_change_gate
from onnxgate.registry.context import Registry
from onnxgate.registry.idempotency import IdempotencyKey
from onnxgate.registry.jobs import queues, uploads
from onnxgate.registry.jobs.queries import job_view
from onnxgate.registry.publishing.rechecks import require_expected
from onnxgate.store.tables.catalog import Model
from onnxgate.store.tables.jobs import Job
from onnxgate.store.tables.publishing import Alias


@dataclass(frozen=True)
class _Plan:
    spec: JobSpec
    source: int | None = None
    publishing: Publishing | None = None
    pool: str | None = None
    is_dry_run: bool = False
    """Such a job has no version, so none is `checking` while it runs."""


def push(
    registry: Registry,
    actor: Actor,
    name: str,
    request: PushRequest,
    key: IdempotencyKey | None = None,
) -> JobView:
    def plan(session: Session, model: Model) -> _Plan:
        if request.upload is None:
            raise Invalid("no_file", "Send the model as the body, or name an `upload`.")
        mode = golden_mode(append=request.append_goldens, replace=request.replace_goldens)
        if request.goldens is None and mode != "first":
            raise Invalid("no_file", f"`{mode}_goldens` needs goldens to go with it.")
        policy = policy_of(session, model)
        defaults = policy.on_upload
        goldens = (
            _goldens(session, actor, model, request.goldens, mode) if request.goldens else None
        )
        spec = UploadSpec(
            upload=request.upload,
            selection=FileSelection(
                **request.model_dump(include={"all_files", "files", "exclude"}),
                required=policy.contract.files if policy.contract else [],
            ),
            goldens=goldens,
            reference=request.reference,
            **_upload_steps(policy, request),
            description=request.description,
            tags=request.tags,
            metrics=request.metrics,
        )
        alias = request.publish or defaults.publish
        return _Plan(spec, None, Publishing(publish=alias, allow_breaking=request.allow_breaking))

    return _submit(registry, actor, name, "upload", plan, key)


def edit(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: str,
    request: EditRequest,
    key: IdempotencyKey | None = None,
) -> JobView:
    def plan(session: Session, model: Model) -> _Plan:
        spec = EditSpec(steps=request.steps, dry_run=request.dry_run, graph=request.graph)
        source = _with_graph(session, model, ref, request.graph)
        return _Plan(spec, source, None if request.dry_run else request)

    return _submit(registry, actor, name, "edit", plan, key)


def check(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: str,
    request: RecheckRequest,
    key: IdempotencyKey | None = None,
) -> JobView:
    def plan(session: Session, model: Model) -> _Plan:
        spec = CheckSpec(dry_run=request.dry_run, for_alias=request.for_alias)
        version = find_version(session, model, ref)
        require_expected(session, model, version, request)
        return _Plan(spec, version.number, request, request.runtime, is_dry_run=request.dry_run)

    return _submit(registry, actor, name, "check", plan, key)


def add_goldens(
    registry: Registry,
    actor: Actor,
    name: str,
    request: GoldensRequest,
    key: IdempotencyKey | None = None,
) -> JobView:
    def plan(session: Session, model: Model) -> _Plan:
        mode = golden_mode(
            append=request.append, replace=request.replace, rerecord=request.rerecord
        )
        if request.rerecord == bool(request.upload):
            raise Invalid("no_file", "Send either golden cases or `rerecord`.")
        if request.rerecord and model.golden_revision is None:
            raise Conflict("no_goldens", f"`{name}` has no goldens to record again.")
        source = _goldens(session, actor, model, request.upload, mode)
        version = find_version(session, model, request.version)
        if request.graph:
            choose_graph(version.graph_names, request.graph)
        return _Plan(GoldensSpec(goldens=source, graph=request.graph), version.number)

    return _submit(registry, actor, name, "goldens", plan, key)


def export(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: str,
    request: ExportRequest,
    key: IdempotencyKey | None = None,
) -> JobView:
    def plan(session: Session, model: Model) -> _Plan:
        spec = ExportSpec(export=request.format, graph=request.graph)
        return _Plan(spec, _with_graph(session, model, ref, request.graph))

    return _submit(registry, actor, name, "export", plan, key)


def explain(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: str,
    request: ExplainRequest,
    key: IdempotencyKey | None = None,
) -> JobView:
    def plan(session: Session, model: Model) -> _Plan:
        source, against = _with_graph(session, model, ref, request.graph), request.against
        control = None if against is None else _with_graph(session, model, against, request.graph)
        return _Plan(ExplainSpec(against=control, graph=request.graph), source)

    return _submit(registry, actor, name, "explain", plan, key)


def _with_graph(session: Session, model: Model, ref: int | str, graph: str | None) -> int:
    """The number of a version, for a job that needs one of its graphs."""
    version = find_version(session, model, ref)
    choose_graph(version.graph_names, graph)
    return version.number


def _upload_steps(policy: Policy, request: PushRequest) -> dict[str, Any]:
    """A push's own steps replace the policy's: those of the graph that it names, or else all."""
    if request.steps is not None and request.graph is None:
        return {"steps": request.steps, "needs_graph": bool(request.steps)}
    by_graph = {name: own.on_upload.steps for name, own in policy.graphs.items() if own.on_upload}
    if request.graph and request.steps is not None:
        by_graph[request.graph] = request.steps
    return {"steps": policy.on_upload.steps, "graph_steps": by_graph, "graph": request.graph}


def _goldens(
    session: Session, actor: Actor, model: Model, upload: str | None, mode: GoldenMode
) -> GoldensSource:
    if mode != "first":
        require_may_change_gate(session, actor, model, "goldens")
    return GoldensSource(upload=None if upload == GENERATE else upload, mode=mode)


def _submit(
    registry: Registry,
    actor: Actor,
    name: str,
    kind: JobKind,
    make_plan: Callable[[Session, Model], _Plan],
    key: IdempotencyKey | None,
) -> JobView:
    with registry.write() as session:
        if JOB_KINDS[kind].stores_upload:
            model = lock_or_create_model(registry, session, actor, name)
        else:
            model = lock_model(session, actor, name)
        if key and (earlier := _earlier_job(session, actor, model, key)):
            return job_view(earlier, name)

        plan = make_plan(session, model)
        job = Job(
            key=uuid4().hex,
            kind=kind,
            model_id=model.id,
            author=actor.name,
            author_role=actor.role,
            spec=plan.spec.model_dump(mode="json", exclude_unset=True),
            idempotency_key=key.value if key else None,
            request_digest=key.request_digest if key else "",
            source_version=plan.source,
            version=None if JOB_KINDS[kind].makes_version or plan.is_dry_run else plan.source,
            requested_pool=plan.pool,
        )
        if plan.publishing and plan.publishing.publish:
            alias = session.get(Alias, (model.id, plan.publishing.publish))
            job.publish_alias = plan.publishing.publish
            job.publish_after = alias.move_id if alias else None
            job.allow_breaking = plan.publishing.allow_breaking
        queues.enqueue(registry, session, model, job)
        session.add(job)
        session.flush()
        for upload in plan.spec.uploads:
            uploads.attach_to_job(session, actor, name, upload, job)
        return job_view(job, name)


def _earlier_job(session: Session, actor: Actor, model: Model, key: IdempotencyKey) -> Job | None:
    job = session.scalar(
        select(Job).where(
            Job.model_id == model.id, Job.author == actor.name, Job.idempotency_key == key.value
        )
    )
    if job:
        key.require_same_request(job.request_digest, f"job {job.key}")
    return job
