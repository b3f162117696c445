"""Roles, tokens and the actor of a request."""

from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from ipaddress import ip_address
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, StringConstraints

from onnxgate.domain.base import (
    Document,
    Label,
    Record,
)
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.errors import Forbidden

Role = Literal["consumer", "reader", "writer", "approver", "admin"]
#: Each role can do all that the ones before it can.
ROLES: tuple[Role, ...] = get_args(Role)
ALL_MODELS = "*"


@dataclass(frozen=True)
class Actor:
    name: str
    role: Role
    models: str = ALL_MODELS
    """A pattern (`*`, `?`) for the models in its scope."""
    anonymous: bool = False

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    @property
    def sees_only_published(self) -> bool:
        return not self.has_role("reader")

    def reaches(self, model: str) -> bool:
        return fnmatchcase(model, self.models)

    def require(self, role: Role, model: str | None = None) -> None:
        if not self.has_role(role):
            raise Forbidden(
                "role_required",
                f"This needs the role {role}; `{self.name}` has the role {self.role}.",
            )
        if model is not None and not self.reaches(model):
            raise Forbidden(
                "model_out_of_scope",
                f"The token `{self.name}` is limited to models that match `{self.models}`.",
            )
        if model is None and role == "admin" and self.models != ALL_MODELS:
            raise Forbidden(
                "model_out_of_scope",
                f"This affects every model, and `{self.name}` is limited to `{self.models}`.",
            )


#: Whoever reaches a server that has never had a token.
LOCAL = Actor("local", "admin", anonymous=True)
SYSTEM = Actor("onnxgate", "admin")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class TokenRequest(Document):
    name: Label
    role: Role
    models: Annotated[str, StringConstraints(pattern=r"^[\w.*?-]{1,128}$")] = ALL_MODELS
    """A pattern (`*`, `?`) for the models that the token may access."""
    expires_in_days: Annotated[float, Field(gt=0, le=36_500)] | None = None


class TokenView(Record):
    name: str
    role: Extensible[Role]
    published_only: bool = False
    """True of a `consumer`, whose `role` is given as `reader` in API version 1."""
    models: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None

    def for_api_v1(self) -> Self:
        return self.model_copy(update={"role": "reader"}) if self.published_only else self


class NewToken(TokenView):
    token: str
    """Shown once. Only its hash is stored."""
