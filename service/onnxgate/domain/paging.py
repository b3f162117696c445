"""How callers ask for one page of a list, and what they get."""

from typing import Annotated, Generic, Self, TypeVar

from pydantic import Field

from onnxgate.domain.base import Document, Label, Record


class PageRequest(Document):
    limit: Annotated[int, Field(ge=1, le=1000)] = 50
    cursor: Label | None = None
    """The `next_cursor` of the page before."""


ItemT = TypeVar("ItemT")


class Page(Record, Generic[ItemT]):
    items: list[ItemT]
    next_cursor: str | None = None

    def for_api_v1(self) -> Self:
        items = [item.for_api_v1() if isinstance(item, Record) else item for item in self.items]
        return self.model_copy(update={"items": items})
