"""A version's reference: the outputs that its training framework gave.

It is sent with an upload. Every edit refers to the same file, so it outlives the upload's deletion.
"""

from sqlalchemy import update
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Forbidden
from onnxgate.domain.files import StoredFile
from onnxgate.registry import events
from onnxgate.store.tables.catalog import Model, Version


def set_reference(
    session: Session, actor: Actor, model: Model, upload: Version, graph: str, file: StoredFile
) -> bool:
    """Give an upload and its edits a reference. False if they had this one already."""
    files = upload.reference_files or {}
    old = files[graph].sha256 if graph in files else None
    if old not in (None, file.sha256) and not actor.has_role("approver"):
        raise Forbidden(
            "approver_required",
            f"Version {upload.number} has these bytes and another reference. Only an approver can "
            "replace it.",
        )
    session.execute(
        update(Version)
        .where(Version.model_id == model.id, Version.root == upload.number)
        .where(Version.deleted_at.is_(None))
        .values(reference_files=files | {graph: file})
    )
    if old != file.sha256:
        details = {"old": old, "new": file.sha256}
        events.record(session, "reference.changed", actor.name, model, upload.number, **details)
    return old != file.sha256
