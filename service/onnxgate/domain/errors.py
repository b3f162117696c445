"""Refusals, each with a stable code and a sentence that names the cause and the fix."""

import errno
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches


@dataclass(frozen=True)
class Reason:
    """One cause of a refusal."""

    code: str
    detail: str


class Problem(Exception):
    """Something could not be done. `status` is the HTTP status that says so."""

    status = 500
    #: The seconds after which a busy server asks to be tried again.
    retry_after: int | None = None

    def __init__(self, code: str, detail: str, reasons: Sequence[Reason] = ()) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.reasons = list(reasons)

    def __reduce__(self) -> tuple[object, ...]:
        """Cross from one process to another, whatever arguments a subclass takes."""
        return Exception.__new__, (type(self), *self.args), vars(self)


class Malformed(Problem):
    status = 400


class Unauthorized(Problem):
    status = 401


class Forbidden(Problem):
    status = 403


class NotFound(Problem):
    status = 404


class Conflict(Problem):
    status = 409


class TooLarge(Problem):
    status = 413


class Invalid(Problem):
    status = 422


class Unavailable(Problem):
    status = 503


class DiskFull(Problem):
    status = 507


class StepRefused(Invalid):
    """An edit step cannot be done on this model."""

    def __init__(self, detail: str) -> None:
        super().__init__("step_refused", detail)


class ProofFailed(Invalid):
    """An edit was made, and did not keep what it promised to keep."""

    def __init__(self, detail: str) -> None:
        super().__init__("proof_failed", detail)


#: Job errors that the model caused by running.
SANDBOX_FAILURE_CODES = frozenset({"model_crashed", "memory_limit", "time_limit"})
#: Job errors that count as the gate saying no.
GATE_CODES = SANDBOX_FAILURE_CODES | {"proof_failed", "model_unrunnable", "non_finite_output"}
GATE_CODES |= {"unmatched_names", "ambiguous_names"}


def is_disk_full(error: BaseException) -> bool:
    """Whether the system, SQLite or PostgreSQL has run out of room."""
    driver_error = getattr(error, "orig", None)  # which SQLAlchemy wraps
    return (
        (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))
        or getattr(driver_error, "sqlite_errorname", None) == "SQLITE_FULL"
        or getattr(driver_error, "sqlstate", None) == "53100"
    )


def cause_of(error: BaseException) -> str:
    """An error's text, or its type if it has none, as time-outs often do."""
    return str(error) or type(error).__name__


def quoted(names: Iterable[str], most: int = 8) -> str:
    """List names for a message: "`a`, `b` and 3 more"."""
    shown = [f"`{name}`" for name in names]
    if len(shown) > most:
        return f"{', '.join(shown[:most])} and {len(shown) - most} more"
    return ", ".join(shown) or "none"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence, with its leading space, that offers the nearest known name, if one is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""


def byte_size(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"
