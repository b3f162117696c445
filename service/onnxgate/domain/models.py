"""Models: what callers see, search for and change."""

from datetime import datetime

from onnxgate.domain.base import (
    Document,
    Label,
    Record,
    Text,
)
from onnxgate.domain.blocks import BlockKind
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.paging import PageRequest
from onnxgate.domain.reports import Status


class ModelChanges(Document):
    description: Text | None = None
    tags: dict[Label, Text | None] = {}
    """Merged into the current tags. Null removes one."""


class ModelSearch(PageRequest):
    q: Text = ""
    """Part of a name or a description, in any case."""


class ModelView(Record):
    name: str
    description: str
    tags: dict[str, str]
    latest_version: int | None
    latest_status: Extensible[Status | None]
    latest_blocked: Extensible[BlockKind | None] = None
    """Whether a withdrawal or a rejection applies to the latest version."""
    aliases: dict[str, int]
    unfit_aliases: dict[str, str] = {}
    """The aliases that serve a version that last `failed`, or is `rejected` or `withdrawn`."""
    golden_revision: int | None
    policy_revision: int | None
    created_at: datetime
    updated_at: datetime
