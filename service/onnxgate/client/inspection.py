"""A version's structure, and differences."""

from typing import get_args

from onnxgate.client.connection import version_path
from onnxgate.client.models import Ref
from onnxgate.client.publishing import PublishingCalls
from onnxgate.domain.base import LATEST
from onnxgate.domain.inspection.changes import DEFAULT_LIMIT, Diff
from onnxgate.domain.inspection.listing import GraphView, Section

_LONGEST_PAGE = 1000


class InspectionCalls(PublishingCalls):
    def graph(
        self, model: str, ref: Ref = LATEST, *, search: str = "", limit: int | None = None
    ) -> GraphView:
        """A version's structure, with the first `limit` of each list that match `search`."""
        # By number, in case an alias moves between two pages.
        url = version_path(model, self.version(model, ref).version, "graph")

        def page(only: str | None, cursor: str | None, held: int) -> GraphView:
            size = _LONGEST_PAGE if limit is None else min(limit - held, _LONGEST_PAGE)
            params = {"q": search, "only": only, "cursor": cursor, "limit": size}
            return self._call(GraphView, "GET", url, params=params)

        graph = page(None, None, 0)
        for section in get_args(Section):
            listing = getattr(graph, section)
            while listing.next_cursor and len(listing.items) != limit:
                more = getattr(page(section, listing.next_cursor, len(listing.items)), section)
                listing.items += more.items
                listing.next_cursor = more.next_cursor
        return graph

    def diff(
        self,
        model: str,
        ref: Ref,
        other: Ref,
        *,
        other_model: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> Diff:
        """What differs from version `ref` to version `other`."""
        params = {"other_model": other_model, "limit": limit}
        return self._call(Diff, "GET", version_path(model, ref, "diff", other), params=params)
