"""The base types of what users write and of what we write, and the rules for names."""

import re
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
)

from onnxgate.domain.errors import Invalid, Reason

LATEST = "latest"
MAX_INTEGER = 2**31 - 1

_MODEL_NAME = re.compile(r"[^\W_][\w.-]{0,127}")
_ALIAS = re.compile(r"[^\W\d_][\w.-]{0,63}")
_WITHOUT_NUL = r"^[^\x00]*$"  # PostgreSQL's text cannot hold NUL


class Document(BaseModel):
    """Written by a user: a misspelled key is an error, never ignored."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Record(BaseModel):
    """Written by us: keys that a later release adds are ignored."""

    model_config = ConfigDict(defer_build=True)

    def for_api_v1(self) -> Self:
        """This answer, with only the values that the client of release 0.1.0 can parse."""
        return self


def build_validators() -> None:
    """Build now what is otherwise built on first use, so that no request or fork pays for it."""
    kinds: list[type[BaseModel]] = [Document, Record]
    for kind in kinds:  # in the order of definition, so that a type can reuse its parts' schemas
        kind.model_rebuild()
        kinds += kind.__subclasses__()


def model_name(name: str) -> str:
    """Model names become folder names and URL segments, so they are kept plain."""
    if not _MODEL_NAME.fullmatch(name) or len(name.encode()) > 200:
        raise Invalid(
            "invalid_name",
            f"`{name}` cannot name a model. Start with a letter or digit, continue with letters, "
            "digits, `.`, `_` or `-`, and stay within 128 characters (200 bytes).",
        )
    return name


def alias_name(name: str) -> str:
    if name == LATEST or not _ALIAS.fullmatch(name):
        raise Invalid(
            "invalid_alias",
            f"`{name}` cannot be an alias. Start with a letter, continue with letters, digits, "
            "`.`, `_` or `-`, stay within 64 characters, and don't use `latest`.",
        )
    return name


def _alias_field(name: str) -> str:
    try:
        return alias_name(name)
    except Invalid as problem:
        raise ValueError(problem.detail) from None


AliasName = Annotated[str, AfterValidator(_alias_field)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=1024, pattern=_WITHOUT_NUL)]
Label = Annotated[str, StringConstraints(min_length=1, max_length=128, pattern=_WITHOUT_NUL)]
Text = Annotated[str, StringConstraints(max_length=20_000, pattern=_WITHOUT_NUL)]
VersionNumber = Annotated[int, Field(ge=1, le=MAX_INTEGER)]


class ProblemView(Record):
    """RFC 9457 problem details."""

    title: str
    status: int
    code: str
    detail: str
    reasons: list[Reason] = []
