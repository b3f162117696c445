"""The audit trail."""

from apiflask import APIBlueprint

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.domain.events import EventSearch, EventView
from onnxgate.domain.paging import Page
from onnxgate.registry import events

blueprint = APIBlueprint("events", __name__, tag="Jobs")


@blueprint.get("/events")
@blueprint.input(EventSearch, location="query", arg_name="search")
@blueprint.output(Page[EventView])
@allow("reader")
def list_events(search: EventSearch) -> Page[EventView]:
    """Read the audit trail, newest first."""
    return events.list_events(current_registry(), current_actor(), search)
