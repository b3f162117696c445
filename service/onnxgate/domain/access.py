"""Who is acting, and what they may do."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import ip_address
from typing import Literal, get_args

from onnxgate.domain.errors import Forbidden

Role = Literal["reader", "writer", "approver", "admin"]
#: Each role can do all that the ones before it can.
ROLES: tuple[Role, ...] = get_args(Role)
ALL_MODELS = "*"


@dataclass(frozen=True)
class Actor:
    name: str
    role: Role
    models: str = ALL_MODELS
    """A pattern (`*`, `?`) for the models within reach."""
    anonymous: bool = False

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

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
