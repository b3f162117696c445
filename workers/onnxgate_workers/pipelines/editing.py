"""The stage that makes an edited version, with its proof."""

from concurrent.futures import Future

from onnxgate.domain.errors import ProofFailed
from onnxgate.domain.orders import Dossier, Draft, Order, VersionFacts, edit_origin
from onnxgate.domain.steps import effect_of
from onnxgate.domain.verdicts import verdict_of
from onnxgate.registry import dossiers, results
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import Edited, Subject
from onnxgate_workers.pipelines import shelving, subjects
from onnxgate_workers.pipelines.attempt import Attempt
from onnxgate_workers.pipelines.checking import check_version, run_gate
from onnxgate_workers.pipelines.preview import preview, unchanged_preview


def edit_version(attempt: Attempt, order: Order, number: int) -> None:
    registry, lease = attempt.registry, attempt.lease
    dossier, source = dossiers.dossier(registry, lease, number)
    origin = edit_origin(number, order.steps, dossier.policy)
    if not order.dry_run and (child := dossiers.version_with_origin(registry, lease, origin)):
        facts = dossiers.version_facts(registry, lease, child)
        if attempt.are_intact(facts.files + facts.artifacts):
            if order.upload:
                results.annotate_child(registry, lease, order, child)
            check_version(attempt, child)
            return

    with attempt.verifying(subjects.evidence(dossier, source)):
        parent = subjects.parent_of(attempt, dossier, source, effect_of(order.steps))
        request = calls.EditRequest(
            parent=parent,
            steps=order.steps,
            policy=dossier.policy,
            goldens=subjects.goldens_of(attempt, dossier),
        )
        edited = attempt.call(calls.EDIT, request)
        if edited.files is None:
            _change_nothing(attempt, order, number, edited)
            return
        known = subjects.known_weights(attempt, source)
        digests = [attempt.digest(extents) for extents in edited.files.values()]
        description = calls.DescribeRequest(files=edited.files, known_weights=known)
        describing = attempt.threads.submit(_describe_after, attempt, digests, description)
        candidate = _candidate(dossier, order, source, edited)
        findings = run_gate(attempt, dossier, candidate, parent, known)
        described = describing.result()

    for check in findings.checks:
        if check.name == "equivalence" and check.outcome == "fail":
            raise ProofFailed(check.message)
    if order.dry_run:
        result = {"dry_run": preview(attempt, source, edited, described, findings)}
        results.record_outcome(registry, lease, verdict_of(findings.checks), result)
        return
    files, artifacts = shelving.shelve(attempt, edited.files, described.artifacts)
    draft = Draft(
        origin=origin,
        files=files,
        artifacts=artifacts,
        signature=described.signature,
        summary=described.summary,
        identities=edited.identities,
        parent=number,
        notes=edited.notes,
    )
    results.record_edit(registry, lease, order, draft, findings)


def _describe_after(
    attempt: Attempt, digests: list[Future[str]], request: calls.DescribeRequest
) -> calls.Description:
    """Hashing and describing take turns on one core, which leaves the gate the other."""
    for digest in digests:
        digest.result()
    return attempt.call(calls.DESCRIBE, request)


def _change_nothing(attempt: Attempt, order: Order, number: int, edited: Edited) -> None:
    if order.dry_run:
        result = {"dry_run": unchanged_preview(edited)}
        results.record_outcome(attempt.registry, attempt.lease, None, result)
    else:
        check_version(attempt, number)


def _candidate(dossier: Dossier, order: Order, source: VersionFacts, edited: Edited) -> Subject:
    return Subject(
        files=edited.files or {},
        identities=edited.identities,
        golden_names=subjects.golden_names_of_child(dossier, source, edited.identities),
        metrics=results.inherited_metrics(source.metrics, effect_of(order.steps)),
    )
