"""The audit trail."""

from flask import Response

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.domain.events import EventSearch
from onnxgate.registry import events
from onnxgate.web.common.auth import authenticated
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.query import parse_query
from onnxgate.web.common.rendering import render

blueprint = page_blueprint("event")


@blueprint.get("/audit")
@authenticated
def audit() -> Response:
    search = parse_query(EventSearch)
    found = events.list_events(current_registry(), current_actor(), search)
    return render("events/audit.html", events=found, search=search)
