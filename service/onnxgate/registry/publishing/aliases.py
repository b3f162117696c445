"""Resolve and move aliases, and read their history. The callers decide if a move is allowed."""

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Reason
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.publishing import AliasMoveView
from onnxgate.registry import events
from onnxgate.registry.catalog.caching import cached_until_model_changes
from onnxgate.registry.catalog.lookup import find_alias, find_model, find_version
from onnxgate.registry.catalog.status import version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import newest_first
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Alias, AliasMove

_EVENTS = {
    "publish": "alias.published",
    "rollback": "alias.rolled_back",
    "unpublish": "alias.unpublished",
}


def move_alias(session: Session, model: Model, move: AliasMove) -> None:
    move.model_id = model.id
    move.previous_version = served_version(session.get(Alias, (model.id, move.alias)))
    session.add(move)
    session.flush()
    session.merge(
        Alias(
            model_id=model.id,
            name=move.alias,
            version=move.version,
            move_id=move.id,
            unpublished_at=move.created_at if move.kind == "unpublish" else None,
        )
    )
    events.record(
        session,
        _EVENTS[move.kind],
        move.actor,
        model,
        move.version,
        alias=move.alias,
        previous_version=move.previous_version,
        report=move.report_id,
        allow_breaking=move.kind == "publish" and bool(move.breaking_changes),
        breaking_changes=move.breaking_changes,
        warnings=[warning.detail for warning in move.warnings or ()],
    )


def served_version(alias: Alias | None) -> int | None:
    return alias.version if alias and not alias.unpublished_at else None


def unexpected_version(name: str, alias: Alias | None, expected: int | None) -> list[Reason]:
    if expected is None or expected == ((number := served_version(alias)) or 0):
        return []
    serving = f"serves version {number}" if number else "serves nothing"
    wanted = f"version {expected}" if expected else "nothing"
    return [Reason("alias_moved", f"`{name}` {serving} now, and was expected to serve {wanted}.")]


def has_served(session: Session, alias: str, version: Version) -> bool:
    moves = select(AliasMove.id).filter_by(
        model_id=version.model_id, alias=alias, version=version.number
    )
    return session.scalar(moves.limit(1)) is not None


def was_rolled_back_from(session: Session, alias: str, version: Version) -> bool:
    """Whether a rollback left these files or these graphs, and nobody has published them since.

    A rollback to the same graphs with other companions leaves only the files.
    """
    moves = select(func.max(AliasMove.id)).select_from(AliasMove)
    moves = moves.filter_by(model_id=version.model_id, alias=alias)
    numbers = select(Version.number).filter_by(model_id=version.model_id)

    def has_left(same: Select[int], for_another: ColumnElement[bool]) -> bool:
        left = moves.filter_by(kind="rollback").where(AliasMove.previous_version.in_(same))
        given = moves.filter_by(kind="publish").where(AliasMove.version.in_(same))
        last_left = session.scalar(left.where(for_another))
        return last_left is not None and last_left > (session.scalar(given) or 0)

    files = numbers.filter_by(digest=version.digest)
    graphs = numbers.filter_by(graphs_digest=version.graphs_digest)
    return has_left(files, AliasMove.version != version.number) or has_left(
        graphs, AliasMove.version.not_in(graphs)
    )


def alias_history(
    registry: Registry, actor: Actor, name: str, alias: str, page: PageRequest
) -> Page[AliasMoveView]:
    with registry.read() as session:
        model = find_model(session, actor, name)
        if session.get(Alias, (model.id, alias)) is None:  # an unpublished one keeps its history
            find_alias(session, model, alias)
        query = select(AliasMove).where(AliasMove.model_id == model.id, AliasMove.alias == alias)
        moves, cursor = newest_first(session, query, AliasMove.id, page)
        return Page(items=[move_view(move) for move in moves], next_cursor=cursor)


def move_view(move: AliasMove) -> AliasMoveView:
    return AliasMoveView(
        id=move.id,
        alias=move.alias,
        kind=move.kind,
        unpublished=move.kind == "unpublish",
        version=move.version,
        previous_version=move.previous_version,
        report=move.report_id,
        breaking_changes=move.breaking_changes,
        warnings=move.warnings or [],
        actor=move.actor,
        created_at=move.created_at,
    )


@cached_until_model_changes(4096)
def resolve_alias(registry: Registry, actor: Actor, name: str, alias: str) -> bytes:
    """The version at an alias, as JSON."""
    with registry.read() as session:
        model = find_model(session, actor, name, "consumer")
        version = find_version(session, model, find_alias(session, model, alias).version)
        return version_view(session, model, version).model_dump_json().encode()
