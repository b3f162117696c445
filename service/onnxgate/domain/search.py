"""How callers search for versions across models."""

from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from onnxgate.domain.base import Text
from onnxgate.domain.paging import PageRequest


def _hex_digits(digest: str) -> str:
    return digest.lower().removeprefix("sha256:")


DigestPrefix = Annotated[
    str,
    StringConstraints(strip_whitespace=True, pattern=r"^(sha256:)?[0-9a-fA-F]{8,64}$"),
    AfterValidator(_hex_digits),
]


class VersionSearch(PageRequest):
    """A version must match all that is given."""

    digest: DigestPrefix | None = None
    """The version's digest, or at least its first eight digits."""
    file_digest: DigestPrefix | None = None
    """The same for the SHA-256 of any one of its files."""
    tag: Annotated[list[Text], Field(max_length=20)] = []
    """`KEY=VALUE`, or `KEY` for any value. Repeatable."""
