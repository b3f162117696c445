"""What each revision of a policy changed."""

from collections.abc import Collection

from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session

from onnxgate.domain.policy_changes import policy_changes
from onnxgate.store.tables.catalog import Model, PolicyRevision

#: A model's name, and the number of a revision of its policy.
Revision = tuple[str, int]


def changes_in_revisions(
    session: Session, revisions: Collection[Revision]
) -> dict[Revision, list[str]]:
    """In one query. The first revision is compared with an empty policy."""
    if not revisions:
        return {}
    wanted = [(name, each) for name, number in revisions for each in (number - 1, number)]
    query = select(Model.name, PolicyRevision.revision, PolicyRevision.document).join(Model)
    rows = session.execute(query.where(tuple_(Model.name, PolicyRevision.revision).in_(wanted)))
    documents = {(name, number): document for name, number, document in rows}
    return {
        (name, number): policy_changes(documents.get((name, number - 1), {}), document)
        for name, number in revisions
        if (document := documents.get((name, number))) is not None
    }
