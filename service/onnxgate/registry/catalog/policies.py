"""A model's policy and its revisions."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Conflict, Forbidden, NotFound, counted
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.policy import Policy, PolicyRevisionView
from onnxgate.registry import events
from onnxgate.registry.catalog.lookup import find_model, policy_document
from onnxgate.registry.catalog.models import add_policy_revision, lock_or_create_model
from onnxgate.registry.catalog.policy_history import changes_in_revisions
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import newest_first, whole_number
from onnxgate.store.tables.catalog import Model, PolicyRevision
from onnxgate.store.tables.publishing import Alias


def policy_of(session: Session, model: Model, revision: int | None = None) -> Policy:
    return Policy.model_validate(policy_document(session, model, revision or model.policy_revision))


def get_policy(registry: Registry, actor: Actor, name: str) -> tuple[dict[str, Any], int | None]:
    """The policy as it was written, and its revision."""
    with registry.read() as session:
        model = find_model(session, actor, name)
        return policy_document(session, model, model.policy_revision), model.policy_revision


def set_policy(
    registry: Registry, actor: Actor, name: str, policy: Policy
) -> tuple[dict[str, Any], int | None]:
    """Setting the current policy again changes nothing, so a pipeline can do it on each run."""
    if policy.needs_approvals and actor.anonymous:
        raise approvals_need_tokens()
    with registry.write() as session:
        model = lock_or_create_model(registry, session, actor, name)
        if policy != policy_of(session, model):
            require_may_change_gate(session, actor, model, "policy")
            revision = add_policy_revision(session, model, policy, actor.name)
            [changes] = changes_in_revisions(session, [(name, revision)]).values()
            events.record(
                session, "policy.changed", actor.name, model, revision=revision, changes=changes
            )
        return policy_document(session, model, model.policy_revision), model.policy_revision


def list_revisions(
    registry: Registry, actor: Actor, name: str, page: PageRequest
) -> Page[PolicyRevisionView]:
    with registry.read() as session:
        model = find_model(session, actor, name)
        query = select(PolicyRevision).where(PolicyRevision.model_id == model.id)
        rows, cursor = newest_first(session, query, PolicyRevision.revision, page)
        return Page(items=_views(session, name, rows), next_cursor=cursor)


def get_revision(registry: Registry, actor: Actor, name: str, revision: str) -> PolicyRevisionView:
    with registry.read() as session:
        model = find_model(session, actor, name)
        if (row := session.get(PolicyRevision, (model.id, whole_number(revision) or 0))) is None:
            count = counted(model.policy_revision or 0, "revision")
            raise NotFound(
                "policy_revision_not_found",
                f"The policy of `{name}` has no revision {revision}. It has {count}.",
            )
        return _views(session, name, [row])[0]


def _views(session: Session, name: str, rows: Sequence[PolicyRevision]) -> list[PolicyRevisionView]:
    changes = changes_in_revisions(session, [(name, row.revision) for row in rows])
    return [
        PolicyRevisionView(
            revision=row.revision,
            policy=row.document,
            changes=changes[name, row.revision],
            author=row.author,
            created_at=row.created_at,
        )
        for row in rows
    ]


def require_may_change_gate(session: Session, actor: Actor, model: Model, what: str) -> None:
    """A pipeline must not be able to loosen the gate that judges it."""
    if actor.has_role("approver"):
        return
    if session.scalar(select(exists().where(Alias.model_id == model.id))):
        raise Forbidden(
            "approver_required",
            f"`{model.name}` has been published, so only an approver can change its {what}.",
        )
    if what == "policy" and policy_of(session, model).needs_approvals:
        raise Forbidden(
            "approver_required",
            f"The policy of `{model.name}` requires approvals, so only an approver can change it.",
        )


def approvals_need_tokens() -> Conflict:
    return Conflict(
        "tokens_required",
        "Approvals need named users, and this server has no tokens. Create some with "
        "`onnxgate token create` first.",
    )
