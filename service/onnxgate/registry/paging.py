"""Read a list one page at a time, by cursor."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from onnxgate.domain.base import MAX_INTEGER
from onnxgate.domain.errors import Invalid
from onnxgate.domain.paging import PageRequest

RowT = TypeVar("RowT")


def newest_first(
    session: Session,
    query: Select[RowT],
    key: InstrumentedAttribute[int],
    page: PageRequest,
) -> tuple[Sequence[RowT], str | None]:
    """One page of rows, and the next page's cursor."""
    if page.cursor is not None:
        if (last := whole_number(page.cursor)) is None:
            raise Invalid("invalid_cursor", "The cursor is not a `next_cursor` of this list.")
        query = query.where(key < last)
    return one_page(session, query.order_by(key.desc()), page, lambda row: getattr(row, key.key))


def one_page(
    session: Session, query: Select[RowT], page: PageRequest, cursor_of: Callable[[RowT], object]
) -> tuple[Sequence[RowT], str | None]:
    rows = session.scalars(query.limit(page.limit + 1)).all()
    more = len(rows) > page.limit
    return rows[: page.limit], str(cursor_of(rows[page.limit - 1])) if more else None


def whole_number(text: str) -> int | None:
    """The number that `text` spells. One too large for a column comes out as the largest."""
    if not (text.isascii() and text.isdigit()):
        return None
    return min(int(text[:20]), MAX_INTEGER)
