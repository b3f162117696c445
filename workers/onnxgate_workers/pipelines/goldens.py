"""The stage that adds a golden revision."""

from onnxgate.domain.errors import Reason
from onnxgate.domain.lineage import Pairing, pair_relatives
from onnxgate.domain.orders import Dossier, Order, VersionFacts, leading_renames
from onnxgate.registry import dossiers, results
from onnxgate.registry.dossiers import Assignment
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import Subject
from onnxgate_workers.pipelines import shelving, subjects
from onnxgate_workers.pipelines.attempt import Attempt

GOLDENS_FILE = "goldens.zip"


def add_goldens(attempt: Attempt, assignment: Assignment, number: int) -> None:
    while not _try_adding(attempt, assignment, number):
        attempt.stage = "Starting over, because another job changed the goldens"


def _try_adding(attempt: Attempt, assignment: Assignment, number: int) -> bool:
    order = assignment.order
    assert order.goldens is not None
    upload, mode = order.goldens.upload, order.goldens.mode
    dossier, version = dossiers.dossier(attempt.registry, attempt.lease, number)
    if mode == "replace" and dossier.goldens and not attempt.are_intact([dossier.goldens.file]):
        dossier.goldens = None  # starting over is how damaged goldens are mended
    stored = [dossier.goldens.file] if dossier.goldens else []
    with attempt.verifying(version.files + stored):
        request = calls.GoldensRequest(
            subject=_subject(attempt, order, dossier, version),
            upload=attempt.uploaded(assignment.uploads[upload]) if upload else None,
            mode=mode,
            stored=subjects.goldens_of(attempt, dossier),
            steps=order.steps,
            policy=dossier.policy,
        )
        built = attempt.call(calls.GOLDENS, request)
    file = shelving.shelve(attempt, {GOLDENS_FILE: built.extents})[0][0] if built.extents else None
    return results.record_goldens(
        attempt.registry,
        attempt.lease,
        order,
        after=dossier.basis.golden_revision,
        file=file,
        summary=built.summary,
        moved=built.moved,
    )


def _subject(attempt: Attempt, order: Order, dossier: Dossier, version: VersionFacts) -> Subject:
    """An exporter's names may drift, and fit the goldens only once the push has renamed them."""
    subject = subjects.subject_of(attempt, dossier, version)
    if isinstance(subject.golden_names, Reason) and (steps := leading_renames(order.steps)):
        request = calls.EditRequest(parent=subject, steps=steps, policy=dossier.policy)
        renamed = attempt.call(calls.EDIT, request).identities
        names = subjects.golden_names_of_child(dossier, version, renamed)
        if isinstance(names, Pairing):
            subject.golden_names = names.then(pair_relatives(renamed, subject.identities))
    return subject
