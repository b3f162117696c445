"""Complete the published versions that an earlier release stored without a runtime signature.

The gate records one with each report. These get theirs from a worker, with no job and no report,
so their status and approvals stay as they are.
"""

import time
from dataclasses import dataclass
from threading import Lock

from sqlalchemy import select, true, update

from onnxgate.domain.auth import Actor
from onnxgate.domain.files import StoredFile
from onnxgate.domain.lineage import Identities
from onnxgate.domain.policy import Runtime
from onnxgate.domain.pools import DEFAULT_POOL
from onnxgate.domain.signature import Signature
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.catalog.published import AT_AN_ALIAS, servable
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.workers import running_workers
from onnxgate.registry.publishing.serving import get_servable
from onnxgate.store.tables.catalog import Model, Version

MAX_WAIT_SECONDS = 20
_POLL_SECONDS = 0.2
#: Workers that start with the server take a while to send their first heartbeat.
STARTUP_SECONDS = 30
#: A request that waits holds a thread, so only one in each process does.
_waiting = Lock()


@dataclass(frozen=True)
class UnrecordedVersion:
    model_id: int
    model: str
    number: int
    files: list[StoredFile]
    identities: Identities
    declared: Signature
    runtime: Runtime


def next_unrecorded(registry: Registry, *, only_at_alias: bool) -> UnrecordedVersion | None:
    """The next version that lacks its runtime signature. Those that an alias serves go first."""
    lacking = select(Version).where(Version.runtime_signature.is_(None))
    with registry.read() as session:
        version = session.scalar(lacking.where(AT_AN_ALIAS).limit(1))
        if version is None and not only_at_alias:
            newest_first = lacking.where(servable(session, true())).order_by(
                Version.created_at.desc()
            )
            version = session.scalar(newest_first.limit(1))
        if version is None:
            return None
        model = session.get_one(Model, version.model_id)
        return UnrecordedVersion(
            model_id=model.id,
            model=model.name,
            number=version.number,
            files=version.stored_files,
            identities=version.identities,
            declared=version.signature,
            runtime=policy_of(session, model).runtime,
        )


def record(registry: Registry, version: UnrecordedVersion, signature: Signature) -> None:
    """No cached answer has this column, so the model is not locked. The gate's word stands."""
    statement = update(Version).where(
        Version.model_id == version.model_id,
        Version.number == version.number,
        Version.runtime_signature.is_(None),
    )
    with registry.write() as session:
        session.execute(statement.values(runtime_signature=signature))


def wait_until_recorded(
    registry: Registry, actor: Actor, name: str, ref: int | str, seconds: float = MAX_WAIT_SECONDS
) -> None:
    """Give a running worker time to record a version's signature, if it has none yet."""

    def is_pending() -> bool:
        lacking = get_servable(registry, actor, name, ref).runtime_signature is None
        return lacking and _has_worker(registry)

    if seconds and is_pending() and _waiting.acquire(blocking=False):
        try:
            deadline = time.monotonic() + min(seconds, MAX_WAIT_SECONDS)
            while time.monotonic() < deadline and is_pending():
                time.sleep(_POLL_SECONDS)
        finally:
            _waiting.release()


def _has_worker(registry: Registry) -> bool:
    if time.monotonic() - registry.opened_at < STARTUP_SECONDS:
        return True
    with registry.read() as session:
        return any(worker.pool == DEFAULT_POOL for worker in running_workers(session))
