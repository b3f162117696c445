"""The registry's one clock. Machines disagree about the time, so each follows the database."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

#: A smaller difference is left alone, so that network delays never make the clock jitter.
_TOLERANCE = timedelta(seconds=0.25)

_offset = timedelta()

log = logging.getLogger(__name__)


def now() -> datetime:
    return datetime.now(UTC) + _offset


def synchronize(ask_database: Callable[[], datetime]) -> None:
    """Adjust `now`, unless the database's time falls between the question and the answer."""
    global _offset
    offset = _offset
    asked, theirs, answered = datetime.now(UTC), ask_database(), datetime.now(UTC)
    if not asked - _TOLERANCE <= theirs - offset <= answered + _TOLERANCE:
        _offset = theirs - (asked + (answered - asked) / 2)
        log.warning("The database's clock is %+.1f s from this machine's", _offset.total_seconds())
