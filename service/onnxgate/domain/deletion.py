"""Deleting many versions at once: the request, and what became of each."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import StringConstraints

from onnxgate.domain.base import Document, Record

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
AGE = re.compile(r"^[0-9]{1,4}[smhdw]$")


class CleanupRequest(Document):
    older_than: Annotated[str, StringConstraints(pattern=AGE.pattern)]
    """An age such as `90d`. The units are `s`, `m`, `h`, `d` and `w`."""
    dry_run: bool = False

    @property
    def age(self) -> timedelta:
        return timedelta(**{_UNITS[self.older_than[-1]]: int(self.older_than[:-1])})


class KeptVersion(Record):
    version: int
    code: str
    detail: str


class Cleanup(Record):
    model: str
    dry_run: bool
    deleted: list[int]
    """In a dry run, those that would be deleted."""
    kept: list[KeptVersion]
    """The versions that are old enough and still needed, each with a reason."""
