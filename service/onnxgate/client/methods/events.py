"""The methods of `Client` for the audit trail."""

from datetime import datetime

from onnxgate.client.connection import api_path
from onnxgate.client.methods.connection import ConnectionMethods
from onnxgate.domain.events import EventView


class EventsMethods(ConnectionMethods):
    def events(
        self,
        model: str | None = None,
        *,
        actor: str | None = None,
        kind: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        limit: int | None = None,
    ) -> list[EventView]:
        """List the audit trail, newest first.

        - `actor` is a token's name.
        - `kind` is one such as `"alias.published"`, or a family such as `"alias"`.
        - `since` and `until` are datetimes or ISO 8601 text, in UTC unless they have a time zone.
        """
        filters = {"model": model, "actor": actor, "kind": kind, "since": since, "until": until}
        return self._connection.get_list(EventView, api_path("events"), limit, **filters)
