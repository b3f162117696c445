"""The audit trail."""

from datetime import date, timedelta

from flask import Response, request

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.domain.events import EVENT_FAMILIES, EventSearch
from onnxgate.registry import events
from onnxgate.web.common.auth import authenticated
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.query import parse_query
from onnxgate.web.common.rendering import render

blueprint = page_blueprint("event")


@blueprint.get("/audit")
@authenticated
def audit() -> Response:
    registry, actor, search = current_registry(), current_actor(), parse_query(EventSearch)
    days = {key: _day_in_query(key) for key in ("since", "until")}
    if search.until and (last := days["until"]):  # a period that a person picks has its last day
        end = search.until + timedelta(days=1) if last < date.max else None
        search = search.model_copy(update={"until": end})
    return render(
        "events/audit.html",
        events=events.list_events(registry, actor, search),
        search=search,
        days=days,
        choices=events.filter_choices(registry, actor),
        families=EVENT_FAMILIES,
    )


def _day_in_query(key: str) -> date | None:
    """None if the query has no such key, or a time of day too."""
    try:
        return date.fromisoformat(request.args.get(key, ""))
    except ValueError:
        return None
