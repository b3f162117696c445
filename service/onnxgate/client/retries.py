"""The retry loop that requests, uploads and downloads share."""

import time
from collections.abc import Callable
from typing import TypeVar

from onnxgate.domain.errors import Unavailable

T = TypeVar("T")

#: Seconds to wait before each retry.
RETRY_PAUSES = (0.2, 0.5, 1, 2)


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
    An error in `before_retry` is not retried.
    """
    pauses = iter(RETRY_PAUSES)
    while True:
        start = position()
        try:
            return action()
        except Exception as error:
            if not retry_if(error):
                raise
            if position() > start:
                pauses = iter(RETRY_PAUSES)
            elif (pause := next(pauses, None)) is not None:
                time.sleep(pause)
            else:
                raise
        before_retry()
