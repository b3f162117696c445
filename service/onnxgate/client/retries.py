"""The retry loop that requests, uploads and downloads share."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from onnxgate.domain.errors import Problem, Unavailable

T = TypeVar("T")

#: Seconds to wait before each retry.
RETRY_PAUSES = (0.2, 0.5, 1, 2)
#: How long a server may keep answering with `Retry-After`.
MAX_BUSY_SECONDS = 600


def is_unavailable(error: Exception) -> bool:
    return isinstance(error, Unavailable)


def with_retries(
    action: Callable[[], T],
    *,
    retry_if: Callable[[Exception], bool] = is_unavailable,
    position: Callable[[], int] = lambda: 0,
    before_retry: Callable[[], None] = lambda: None,
) -> T:
    """Call `action` until it succeeds. When the pauses are used up, raise its last error.

    A call that advanced `position` before it failed is repeated at once, and resets the count.
    A busy server's `Retry-After` uses up no pause. An error in `before_retry` is not retried.
    """
    pauses, patience = iter(RETRY_PAUSES), float(MAX_BUSY_SECONDS)
    while True:
        start = position()
        try:
            return action()
        except Exception as error:
            if not retry_if(error):
                raise
            if position() > start:
                pauses, patience = iter(RETRY_PAUSES), MAX_BUSY_SECONDS
            elif isinstance(error, Problem) and error.retry_after:
                # Spread out, so that a fleet does not come back at one instant.
                patience -= (wait := error.retry_after * random.uniform(1, 1.5))
                if patience < 0:
                    raise
                time.sleep(wait)
                continue  # the request was refused whole, so there is nothing to recover
            elif (pause := next(pauses, None)) is not None:
                time.sleep(pause)
            else:
                raise
        before_retry()
