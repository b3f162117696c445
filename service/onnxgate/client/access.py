"""Tokens and the audit trail."""

from datetime import datetime

from onnxgate.client.connection import Connection, path
from onnxgate.domain.auth import ALL_MODELS, NewToken, Role, TokenView
from onnxgate.domain.events import EventView


class AccessCalls(Connection):
    def create_token(
        self,
        name: str,
        role: Role,
        *,
        models: str = ALL_MODELS,
        expires_in_days: float | None = None,
    ) -> NewToken:
        order = {"name": name, "role": role, "models": models, "expires_in_days": expires_in_days}
        return self._call(NewToken, "POST", path("tokens"), json=order)

    def tokens(self) -> list[TokenView]:
        return self._list(TokenView, path("tokens"))

    def revoke_token(self, name: str) -> TokenView:
        return self._call(TokenView, "DELETE", path("tokens", name))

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
        filters = {"model": model, "actor": actor, "kind": kind, "since": since, "until": until}
        return self._list(EventView, path("events"), limit, **filters)
