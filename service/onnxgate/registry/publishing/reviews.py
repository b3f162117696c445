"""What an approver needs to know: which decisions are open to them, and what each would do."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from onnxgate.domain.approvals import Decision
from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Problem, Reason
from onnxgate.domain.publishing import APPROVAL_REQUIRED
from onnxgate.registry.catalog.approvers import counted_approvers
from onnxgate.registry.catalog.lookup import find_model, find_version
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.aliases import served_version
from onnxgate.registry.publishing.approvals import (
    aliases_moved_by,
    rejections_of,
    require_allowed,
)
from onnxgate.registry.publishing.publication_plans import record_tables_to_compare
from onnxgate.registry.publishing.publication_requests import open_requests, update_for
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.jobs import Job


@dataclass(frozen=True)
class DecisionPlan:
    version: int
    refusal: Problem | None
    """Why the caller cannot make this decision."""
    publishes: dict[str, int]
    """The aliases that it would move, each with its new version."""
    rejecters: list[str]
    """Those whose rejection of `version` stands."""


@dataclass(frozen=True)
class RequestPlan:
    """A request to publish the version, as it stands now."""

    alias: str
    author: str
    serves: int | None
    last_version: int | None
    breaking_changes: list[str]
    approvals_needed: int
    obstacles: list[Reason]
    """Those that approvals do not remove."""


@dataclass(frozen=True)
class ReviewPlan:
    requests: list[RequestPlan]
    approvers: list[str]
    """Those whose approval of the newest report counts."""
    approvals_needed: dict[str, int]
    approve: DecisionPlan
    lifts: list[DecisionPlan]
    """One for each rejected version that blocks this one. It may have been deleted."""


def review_plan(registry: Registry, actor: Actor, name: str, number: int) -> ReviewPlan:
    record_tables_to_compare(registry, actor, name, number)
    with registry.read() as session:
        model = find_model(session, actor, name)
        version = find_version(session, model, number)
        needed = policy_of(session, model).approvals
        jobs = {j.publish_alias: j for j in open_requests(session, model) if j.version == number}
        rejected = [
            find_version(session, model, each, deleted_too=True)
            for each in sorted({block.version for block in rejections_of(session, version)})
        ]
        return ReviewPlan(
            requests=[_request_plan(session, model, job) for job in jobs.values()],
            approvers=sorted(counted_approvers(session, model, version)),
            approvals_needed={alias: count for alias, count in needed.items() if count},
            approve=plan_decision(session, actor, model, version, "approve"),
            lifts=[plan_decision(session, actor, model, each, "lift") for each in rejected],
        )


def _request_plan(session: Session, model: Model, job: Job) -> RequestPlan:
    update = update_for(session, model, job)
    reasons = update.conflicts_since(job.publish_after) + update.obstacles(None)
    return RequestPlan(
        alias=update.name,
        author=job.author,
        serves=served_version(update.alias),
        last_version=update.alias.version if update.alias else None,
        breaking_changes=update.breaking_changes,
        approvals_needed=update.approvals_needed,
        obstacles=[reason for reason in reasons if reason.code != APPROVAL_REQUIRED],
    )


def plan_decision(
    session: Session, actor: Actor, model: Model, version: Version, decision: Decision
) -> DecisionPlan:
    own = (block for block in rejections_of(session, version) if block.version == version.number)
    rejecters = sorted({block.actor for block in own})
    try:
        require_allowed(session, actor, model, version, decision)
    except Problem as refusal:
        return DecisionPlan(version.number, refusal, {}, rejecters)
    publishes = aliases_moved_by(session, actor, model, version, decision)
    return DecisionPlan(version.number, None, publishes, rejecters)
