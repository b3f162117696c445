"""Change descriptions, tags and metrics. Each event holds the old values beside the new."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Forbidden, quoted
from onnxgate.domain.models import ModelChanges
from onnxgate.domain.steps import Effect
from onnxgate.domain.versions import VersionChanges, inherited_metrics
from onnxgate.registry import events
from onnxgate.registry.catalog.lookup import WAS_SERVED
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.jobs import Job


def annotate_directly(
    session: Session, actor: Actor, model: Model, version: Version, changes: VersionChanges
) -> None:
    if not actor.has_role("approver") and (keys := _published_tags(session, version, changes)):
        raise Forbidden(
            "approver_required",
            f"Version {version.number} has been published, so only an approver can change or "
            f"remove its tag {quoted(keys)}. You can add other tags.",
        )
    _annotate(session, actor.name, model, version, changes)


def annotate_for_job(
    session: Session, job: Job, model: Model, version: Version, changes: VersionChanges
) -> None:
    """A repeated push succeeds, and leaves the tags of a published version as they are."""
    if kept := _published_tags(session, version, changes):
        warnings = [
            f"Version {version.number} has been published, so its tag `{key}` stays "
            f"`{version.tags[key]}`, and not `{changes.tags[key]}`."
            for key in kept
        ]
        job.result = job.result | {
            "warnings": list(dict.fromkeys([*job.result.get("warnings", ()), *warnings]))
        }
    tags = {key: value for key, value in changes.tags.items() if key not in kept}
    _annotate(session, job.author, model, version, changes.model_copy(update={"tags": tags}))


def apply_changes(row: Model | Version, changes: ModelChanges) -> dict[str, Any]:
    """Return what really changed, as an event's details. It is empty if nothing did."""
    new: dict[str, Any] = {}
    previous: dict[str, Any] = {}
    if changes.description is not None and changes.description != row.description:
        previous["description"] = row.description
        new["description"] = row.description = changes.description
    for field in ("tags", "metrics"):
        entries: Mapping[str, Any] = getattr(row, field, {})
        if changed := {k: v for k, v in getattr(changes, field, {}).items() if entries.get(k) != v}:
            new[field], previous[field] = changed, {key: entries.get(key) for key in changed}
            setattr(row, field, {k: v for k, v in {**entries, **changed}.items() if v is not None})
    return new | {"previous": previous} if new else {}


def _annotate(
    session: Session, actor: str, model: Model, version: Version, changes: VersionChanges
) -> None:
    """Edits that inherited a metric follow its change. One with a value of its own keeps that."""
    pending = [(version, changes)]
    while pending:
        version, changes = pending.pop()
        before = version.metrics
        if details := apply_changes(version, changes):
            events.record(session, "version.updated", actor, model, version.number, **details)
        if "metrics" not in details:
            continue
        children = select(Version).filter_by(
            model_id=model.id, root=version.root, parent=version.number
        )
        for child in session.scalars(children):
            offered = inherited_metrics(details["metrics"], Effect(child.effect))
            metrics = {
                k: v for k, v in offered.items() if child.metrics.get(k) in (None, before.get(k))
            }
            pending.append((child, VersionChanges(metrics=metrics)))


def _published_tags(session: Session, version: Version, changes: VersionChanges) -> list[str]:
    """The tags that would lose their value, if the version was ever served."""
    keys = [key for key, value in changes.tags.items() if version.tags.get(key, value) != value]
    this = (Version.model_id == version.model_id) & (Version.number == version.number)
    return keys if keys and session.scalar(select(exists().where(this, WAS_SERVED))) else []
