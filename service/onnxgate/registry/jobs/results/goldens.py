"""Record golden revisions, and a training framework's outputs."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.files import StoredFile
from onnxgate.domain.goldens import GoldensDraft, GoldenSummary, joint_outcome
from onnxgate.domain.job_kinds import GoldensSource
from onnxgate.domain.parts import LONE_GRAPH
from onnxgate.registry import events
from onnxgate.registry.catalog.graphs import current_goldens
from onnxgate.registry.catalog.policies import require_may_change_gate
from onnxgate.registry.catalog.reference_outputs import set_reference
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs import uploads
from onnxgate.registry.jobs.leases import Lease, leased_transaction
from onnxgate.store.tables.catalog import GoldenSet, Model, Version
from onnxgate.store.tables.jobs import Job, Upload


def record_goldens(
    registry: Registry,
    lease: Lease,
    source: GoldensSource,
    *,
    after: int | None,
    drafts: Mapping[str, GoldensDraft],
) -> bool:
    """Add a revision for each graph that has a file. False if the goldens are no longer `after`."""
    with leased_transaction(registry, lease) as (session, model, job):
        if model.golden_revision != after:
            return False
        outcomes = {
            graph: _add_goldens(session, model, job, source, graph, draft)
            for graph, draft in drafts.items()
        }
        outcome = outcomes.get(LONE_GRAPH) if len(outcomes) == 1 else None
        job.result = job.result | {"goldens": outcome or joint_outcome(outcomes)}
        uploads.discard(registry, session, Upload.key == source.upload)
        return True


def record_reference(
    registry: Registry,
    lease: Lease,
    upload: str,
    number: int,
    by_graph: Mapping[str, tuple[StoredFile, GoldenSummary]],
) -> None:
    with leased_transaction(registry, lease) as (session, model, job):
        actor = Actor(job.author, job.author_role)
        version = session.get_one(Version, (model.id, number))
        changed = [
            set_reference(session, actor, model, version, graph, file)
            for graph, (file, _) in by_graph.items()
        ]
        summaries = [summary for _, summary in by_graph.values()]
        outcome = {
            "cases": sum(summary.cases for summary in summaries),
            "changed": any(changed),
            "notes": [note for summary in summaries for note in summary.notes],
        }
        job.result = job.result | {"reference": outcome}
        uploads.discard(registry, session, Upload.key == upload)


def _add_goldens(
    session: Session, model: Model, job: Job, source: GoldensSource, graph: str, draft: GoldensDraft
) -> dict[str, Any]:
    outcome = {"cases": draft.summary.cases, "moved": draft.moved}
    if draft.file:
        require_may_change_gate(session, Actor(job.author, job.author_role), model, "goldens")
        revision = model.golden_revision = (model.golden_revision or 0) + 1
        session.add(
            GoldenSet(
                model_id=model.id,
                revision=revision,
                version=job.source_version,
                graph=graph,
                file=draft.file,
                summary=draft.summary,
                author=job.author,
            )
        )
        named = {} if graph == LONE_GRAPH else {"graph": graph}
        details = {"revision": revision, **outcome, "mode": source.mode, **named}
        events.record(session, "goldens.changed", job.author, model, job.version, **details)
    current = current_goldens(session, model, graph)
    extra = {"changed": draft.file is not None, "notes": draft.summary.notes}
    return {"revision": current.revision if current else None} | outcome | extra
