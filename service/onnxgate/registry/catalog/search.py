"""Search for versions across models, by digest and tag."""

from collections.abc import Iterator
from itertools import groupby

from sqlalchemy import ColumnElement, Text, cast, exists, func, or_, select, tuple_
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Invalid
from onnxgate.domain.paging import Page
from onnxgate.domain.search import VersionSearch, digest_digits
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog.lookup import in_scope
from onnxgate.registry.catalog.published import visible
from onnxgate.registry.catalog.status import version_views
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import one_page, whole_number
from onnxgate.store.tables.catalog import Model, Version


def find_versions(registry: Registry, actor: Actor, search: VersionSearch) -> Page[VersionView]:
    """Model by model, the newest first."""
    actor.require("consumer")
    models = in_scope(actor, Model.name)
    with registry.read() as session:
        query = (
            select(Version)
            .join(Model, Model.id == Version.model_id)
            .where(models, visible(session, actor, models))
            .where(*_conditions(session, search))
            .order_by(Version.model_id.desc(), Version.number.desc())
        )
        versions, cursor = one_page(session, query, search, lambda v: f"{v.model_id}:{v.number}")
        views = [
            view
            for model_id, of_model in groupby(versions, lambda version: version.model_id)
            for view in version_views(session, session.get_one(Model, model_id), list(of_model))
        ]
        return Page(items=views, next_cursor=cursor)


def _conditions(session: Session, search: VersionSearch) -> Iterator[ColumnElement[bool]]:
    if search.digest:
        yield _has_digest(search.digest)
    if search.file_digest:
        yield _has_file(search.file_digest)
    for tag in search.tag:
        yield _has_tag(session, tag)
    if text := search.q.strip():
        digits = digest_digits(text)
        by_digest = (_has_digest(digits), _has_file(digits)) if digits else ()
        yield or_(_has_tag(session, text, or_value=True), *by_digest)
    if search.cursor is not None:
        last = [whole_number(part) for part in search.cursor.split(":")]
        if len(last) != 2 or None in last:
            raise Invalid("invalid_cursor", "The cursor is not a `next_cursor` of this list.")
        yield tuple_(Version.model_id, Version.number) < tuple(last)


def _has_digest(digits: str) -> ColumnElement[bool]:
    return Version.digest.startswith(f"sha256:{digits}")


def _has_file(digits: str) -> ColumnElement[bool]:
    # In JSON text, a path cannot imitate this: its quotes would be escaped.
    return cast(Version.files, Text).contains(f'"sha256":"{digits}')


def _has_tag(session: Session, tag: str, *, or_value: bool = False) -> ColumnElement[bool]:
    # As rows, because SQLite's JSON paths cannot name every key.
    on_sqlite = session.get_bind().dialect.name == "sqlite"
    entries = func.json_each if on_sqlite else func.json_each_text
    tags = entries(Version.tags).table_valued("key", "value")
    key, has_value, value = tag.partition("=")
    found = (tags.c.key == key) & (tags.c.value == value) if has_value else tags.c.key == key
    return exists().select_from(tags).where(found | (tags.c.value == tag) if or_value else found)
