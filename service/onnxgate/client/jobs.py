"""Start jobs, and wait for them."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

from onnxgate.client.connection import Connection, api_path
from onnxgate.domain.errors import Unavailable
from onnxgate.domain.jobs import JobView

Steps = Sequence[Mapping[str, Any]]

_POLL_SECONDS = 30
_POLL_SECONDS_WITH_PROGRESS = 0.5
_MIN_POLL_SECONDS = 0.25
_FIRST_POLL_SECONDS = 5
_MAX_OUTAGE_SECONDS = 120

log = logging.getLogger(__name__)


def build_recipe(
    rename: Mapping[str, str] | None, standardize: bool, steps: Steps | None
) -> list[dict[str, Any]]:
    """The steps, then the renames, then the standard names."""
    recipe = [dict(step) for step in steps or ()]
    if rename:
        recipe.append({"op": "rename", "names": dict(rename)})
    if standardize:
        recipe.append({"op": "standardize_names"})
    return recipe


def start_job(connection: Connection, path: str, **options: Any) -> JobView:
    """The idempotency key ensures that a retried request starts only one job."""
    headers = {"Idempotency-Key": uuid4().hex}
    return connection.call(JobView, "POST", path, idempotent=True, headers=headers, **options)


def wait_for_job(connection: Connection, job: JobView, timeout: float | None) -> JobView:
    """Long-poll until the job ends or `timeout` passes, even if the server restarts meanwhile."""
    started_at = answered_at = time.monotonic()
    poll = _POLL_SECONDS_WITH_PROGRESS if connection.progress else _FIRST_POLL_SECONDS
    while not job.ended:
        asked_at = time.monotonic()
        if (remaining := poll if timeout is None else started_at + timeout - asked_at) <= 0:
            break
        connection.report_progress(job.progress or job.state.capitalize())
        try:
            params = {"wait": min(poll, remaining, connection.timeout / 2)}
            job = connection.call(JobView, "GET", api_path("jobs", job.id), params=params)
            answered_at = time.monotonic()
        except Unavailable:
            if time.monotonic() - answered_at > _MAX_OUTAGE_SECONDS:
                raise
        if poll == _FIRST_POLL_SECONDS:  # no progress is shown, so say once why nothing happens
            poll = _POLL_SECONDS
            if job.state == "queued" and job.progress:
                log.warning("%s", job.progress)
        if not job.ended and time.monotonic() - asked_at < _MIN_POLL_SECONDS:
            time.sleep(_MIN_POLL_SECONDS)  # a busy server answers at once instead of waiting
    return job
