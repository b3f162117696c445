"""What callers send."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from onnxgate.domain.access import ALL_MODELS, Role
from onnxgate.domain.base import LARGEST_NUMBER, AliasName, Document, Label, Text, VersionNumber
from onnxgate.domain.steps import Step


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("the time is out of range") from None


Decision = Literal["approve", "reject", "lift"]
GoldenMode = Literal["first", "append", "replace", "rerecord"]
#: The version that the caller believes an alias serves. 0 stands for none.
ExpectedVersion = Annotated[int, Field(ge=0, le=LARGEST_NUMBER)]
Moment = Annotated[datetime, AfterValidator(_in_utc)]
GENERATE = "generate"


class Publishing(Document):
    """The part of a job's request that asks for its result to be published."""

    publish: AliasName | None = None
    """The alias to move if the result passes."""
    allow_breaking: bool = False


class PushRequest(Publishing):
    """All that can go with an upload."""

    upload: Label | None = None
    """A finished resumable upload that holds the model."""
    goldens: Label | None = None
    """A finished resumable upload that holds golden cases, or `generate`."""
    replace_goldens: bool = False
    append_goldens: bool = False
    steps: list[Step] | None = None
    """These replace the policy's `on_upload` steps."""
    description: Text | None = None
    tags: dict[Label, Text] = {}
    metrics: dict[Label, float] = {}

    @model_validator(mode="after")
    def _one_golden_mode(self) -> Self:
        golden_mode(append=self.append_goldens, replace=self.replace_goldens)
        return self


class GoldensRequest(Document):
    version: Label = "latest"
    """The version whose names the cases use, and which records missing outputs."""
    append: bool = False
    replace: bool = False
    rerecord: bool = False
    """Keep the stored inputs and labels, and record their outputs anew. Takes no body."""
    upload: Label | None = None
    """A finished resumable upload, or `generate`, in place of a body."""

    @model_validator(mode="after")
    def _one_mode(self) -> Self:
        golden_mode(append=self.append, replace=self.replace, rerecord=self.rerecord)
        return self


def golden_mode(*, append: bool, replace: bool, rerecord: bool = False) -> GoldenMode:
    flags: dict[GoldenMode, bool] = {"append": append, "replace": replace, "rerecord": rerecord}
    chosen = [mode for mode, given in flags.items() if given]
    if len(chosen) > 1:
        raise ValueError(f"{' and '.join(chosen)} exclude each other")
    return chosen[0] if chosen else "first"


class EditRequest(Publishing):
    steps: Annotated[list[Step], Field(min_length=1)]
    dry_run: bool = False
    """Report what would change, and store no version."""


class ExportRequest(Document):
    format: Literal["pytorch"]


class PublishRequest(Document):
    version: VersionNumber
    expected_version: ExpectedVersion | None = None
    """Refuse unless the alias serves this version now. 0 means that it must not exist yet."""
    allow_breaking: bool = False


class RollbackRequest(Document):
    expected_version: ExpectedVersion | None = None
    """Refuse unless the alias serves this version now, which makes a retry safe."""


class ApprovalRequest(Document):
    decision: Decision
    """`lift` ends the rejections that were made of this version."""
    comment: Text = ""
    report: VersionNumber | None = None
    """Refuse unless this is the id of the version's newest report."""


class WithdrawRequest(Document):
    reason: Annotated[Text, StringConstraints(min_length=1)]
    rollback: bool = False
    """Roll back each alias that serves the version."""


class ModelChanges(Document):
    description: Text | None = None
    tags: dict[Label, Text | None] = {}
    """Merged into the present tags. Null removes one."""


class VersionChanges(ModelChanges):
    metrics: dict[Label, float] = {}


class TokenRequest(Document):
    name: Label
    role: Role
    models: Annotated[str, StringConstraints(pattern=r"^[\w.*?-]{1,128}$")] = ALL_MODELS
    """A pattern (`*`, `?`) for the models that the token reaches."""
    expires_in_days: Annotated[float, Field(gt=0, le=36_500)] | None = None


class PageRequest(Document):
    limit: Annotated[int, Field(ge=1, le=1000)] = 50
    cursor: Label | None = None
    """The `next_cursor` of the page before."""


class ModelSearch(PageRequest):
    q: Text = ""
    """Part of a name or a description."""


class JobSearch(PageRequest):
    model: Label | None = None
    state: Literal["queued", "running", "done", "failed", "cancelled"] | None = None


class EventSearch(PageRequest):
    model: Label | None = None
    actor: Label | None = None
    kind: Label | None = None
    """Such as `alias.published`, or `alias` for all that start so."""
    since: Moment | None = None
    until: Moment | None = None
