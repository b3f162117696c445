"""Collect the evidence for a published version, and sign it with the version's files."""

import hashlib

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.base import LATEST
from onnxgate.domain.errors import Conflict, quoted
from onnxgate.domain.evidence import (
    EVIDENCE_FILE,
    SIGNATURE_FILE,
    UNSIGNED_PATHS,
    Evidence,
    RevisionDigest,
    SignedEvidence,
    policy_sha256,
)
from onnxgate.domain.formats.model_signing import sign_folder
from onnxgate.domain.parts import LONE_GRAPH
from onnxgate.registry.catalog.graphs import goldens_at
from onnxgate.registry.catalog.lookup import find_model
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.catalog.published import (
    at_approved_alias,
    find_latest,
    find_servable,
    withdrawal_of,
)
from onnxgate.registry.catalog.reports import report_views
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.aliases import move_view
from onnxgate.registry.publishing.approvals import approval_view
from onnxgate.registry.publishing.signing_keys import current_key
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Model, PolicyRevision, Report, Version
from onnxgate.store.tables.publishing import AliasMove, Approval


def get_evidence(registry: Registry, actor: Actor, name: str, ref: int | str) -> Evidence:
    with registry.read() as session:
        model = find_model(session, actor, name, "consumer")
        if ref == LATEST:
            version = find_latest(session, model, approved_only=True)
        else:
            version = find_servable(session, actor, model, ref)
        if withdrawal := withdrawal_of(session, version):
            raise Conflict("not_published", f"{withdrawal} So it gets no evidence.")
        publication = _latest_publication(session, model, version)
        report = session.get_one(Report, publication.report_id)
        approvals = select(Approval).where(
            Approval.report_id == report.id, Approval.created_at <= publication.created_at
        )
        return Evidence(
            model=model.name,
            version=version.number,
            digest=version.digest,
            files=version.files,
            publication=move_view(publication),
            report=report_views(session, model, version, [report])[0],
            goldens=None if version.parts else _goldens_digest(session, model, report, LONE_GRAPH),
            graph_goldens={
                part.name: _goldens_digest(session, model, report, part.name)
                for part in version.parts
            },
            policy=_policy_digest(session, report),
            approvals=list(map(approval_view, session.scalars(approvals.order_by(Approval.id)))),
            issued_at=now(),
        )


def sign_evidence(registry: Registry, actor: Actor, name: str, ref: int | str) -> SignedEvidence:
    evidence = get_evidence(registry, actor, name, ref)
    subject = f"{evidence.model}:{evidence.version}"
    digests = {file.path: file.sha256 for file in evidence.files}
    if taken := digests.keys() & {EVIDENCE_FILE, SIGNATURE_FILE}:  # as a release could store
        raise Conflict(
            "reserved_file_name", f"Evidence would replace {quoted(sorted(taken))} of {subject}."
        )
    text = evidence.model_dump_json(indent=2) + "\n"
    digests[EVIDENCE_FILE] = hashlib.sha256(text.encode()).hexdigest()
    signature = sign_folder(subject, digests, UNSIGNED_PATHS, current_key(registry))
    return SignedEvidence(evidence=text, signature=signature)


def _latest_publication(session: Session, model: Model, version: Version) -> AliasMove:
    """Where a policy asks for approvals, a publication at any other alias proves nothing."""
    query = select(AliasMove).where(
        AliasMove.model_id == model.id,
        AliasMove.version == version.number,
        AliasMove.kind == "publish",
        at_approved_alias(session, Model.id == model.id),
    )
    if (move := session.scalar(query.order_by(AliasMove.id.desc()).limit(1))) is None:
        raise Conflict(
            "not_published",
            f"Version {version.number} of `{model.name}` was published only at aliases that need "
            f"no approval, and never at {quoted(policy_of(session, model).approved_aliases)}.",
        )
    return move


def _goldens_digest(
    session: Session, model: Model, report: Report, graph: str
) -> RevisionDigest | None:
    if (goldens := goldens_at(session, model, graph, report.basis.golden_revision)) is None:
        return None
    return RevisionDigest(revision=goldens.revision, sha256=goldens.file.sha256)


def _policy_digest(session: Session, report: Report) -> RevisionDigest | None:
    if (revision := report.basis.policy_revision) is None:
        return None
    policy = session.get_one(PolicyRevision, (report.model_id, revision))
    return RevisionDigest(revision=revision, sha256=policy_sha256(policy.document))
