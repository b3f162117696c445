"""One attempt at one job: its folder, its sandbox calls and its view of storage."""

import shutil
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.domain.files import Extent, LocalExtent, StoredFile, joined
from onnxgate.domain.parts import LONE_GRAPH, about
from onnxgate.domain.versions import VersionDraft
from onnxgate.registry import Registry
from onnxgate.registry.jobs import graphs, inputs
from onnxgate.registry.jobs.leases import Lease
from onnxgate.registry.maintenance.gc import unmark
from onnxgate.store.storage.base import blob_key
from onnxgate_workers.engine.calls import Call, RequestT, ResultT
from onnxgate_workers.engine.content import Content, Files
from onnxgate_workers.sandbox import Interrupted, Sandbox

FOLDER_PREFIX = "job-"


class Attempt:
    def __init__(self, registry: Registry, sandbox: Sandbox, lease: Lease) -> None:
        self.registry = registry
        self.lease = lease
        self.folder = registry.settings.scratch_dir / f"{FOLDER_PREFIX}{lease.job}-{lease.attempt}"
        self.stage: str | None = None
        #: Whether the job must leave the model as it found it.
        self.is_dry_run = False
        self.stop = threading.Event()
        self.threads = ThreadPoolExecutor(max_workers=1)
        # Hashing leaves one core to the sandbox, which the verdict waits longest for.
        self._hashers = ThreadPoolExecutor(max(1, registry.settings.job_threads - 1))
        #: The digest of each blob that was fetched, by its local path.
        self.blobs: dict[str, str] = {}
        self._paths: dict[str, str] = {}
        self._digests: dict[tuple[LocalExtent, ...], Future[str]] = {}
        self._sandbox = sandbox

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop.set()
        for pool in (self.threads, self._hashers):
            pool.shutdown(wait=False, cancel_futures=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def on_graph(self, name: str | None) -> Iterator[None]:
        """While the block runs, every version is that graph alone, and a refusal names it."""
        outer, self.lease = self.lease, replace(self.lease, graph=name)
        try:
            yield
        except Problem as problem:
            problem.detail = self.about_graph(problem.detail)
            raise
        finally:
            self.lease = outer

    def about_graph(self, message: str) -> str:
        graph = self.lease.graph
        return message if graph is None or graph == LONE_GRAPH else about(graph, message)

    def call(
        self, call: Call[RequestT, ResultT], request: RequestT, seconds: float | None = None
    ) -> ResultT:
        return self._sandbox.run(
            call, request, self.folder, progress=self._set_stage, stop=self.stop, seconds=seconds
        )

    def discard(self, folder: Path) -> None:
        """Delete scratch files while the job goes on, since freeing a model's pages takes time."""
        if self.folder.resolve() in folder.resolve().parents:  # the sandbox names the folder
            self.threads.submit(shutil.rmtree, folder, ignore_errors=True)

    def local(self, extents: Iterable[Extent]) -> list[LocalExtent]:
        """Stored extents, over files that the sandbox can read without credentials."""
        return [LocalExtent(self._path(blob), offset, length) for blob, offset, length in extents]

    def local_files(self, files: Iterable[StoredFile]) -> Files:
        return {file.path: self.local(file.extents) for file in files}

    def uploaded(self, parts: Iterable[tuple[str, int]]) -> list[LocalExtent]:
        return [LocalExtent(self._fetch(key), 0, size) for key, size in parts]

    def put(self, digest: str, source: Path) -> None:
        unmark(self.registry, digest)
        with _outage_interrupts():
            self.registry.storage.put(blob_key(digest), source)
        if replaced := self._paths.pop(digest, None):  # what was read of it before was damaged
            known = self._digests.items()
            self._digests = {k: v for k, v in known if all(part.path != replaced for part in k)}

    def digest(self, extents: Iterable[LocalExtent]) -> Future[str]:
        """Start hashing local extents, unless that has been done."""
        key = tuple(joined(extents))
        if key not in self._digests:
            self._digests[key] = self._hashers.submit(Content(key).sha256)
        return self._digests[key]

    @contextmanager
    def verifying(self, files: Iterable[StoredFile]) -> Iterator[None]:
        """Hash stored files while the block runs. Damage overrides the block's result."""
        digests = [(file, self.digest(self.local(file.extents))) for file in files]
        try:
            yield
        except Problem:
            _require_intact(digests)
            raise
        _require_intact(digests)

    def are_intact(self, files: Iterable[StoredFile]) -> bool:
        try:
            with self.verifying(files):
                return True
        except Problem:
            return False

    def intact_version_with(self, origin: str) -> int | None:
        """The version that an earlier job made from the same origin, unless it is damaged."""
        if (number := inputs.version_with_origin(self.registry, self.lease, origin)) is None:
            return None
        files = inputs.stored_files(self.registry, self.lease, number)
        return number if self.are_intact(files) else None

    def intact_graph_with(self, origin: str) -> VersionDraft | None:
        """The same for one of several graphs."""
        graph = graphs.earlier_graph(self.registry, self.lease, origin)
        return graph if graph and self.are_intact(graph.files + graph.artifacts) else None

    def _path(self, blob: str) -> str:
        if blob not in self._paths:
            unmark(self.registry, blob)
            path = self._paths[blob] = self._fetch(blob_key(blob))
            self.blobs[path] = blob
        return self._paths[blob]

    def _fetch(self, key: str) -> str:
        with _outage_interrupts():
            return str(self.registry.storage.fetch(key, self.folder))

    def _set_stage(self, stage: str) -> None:
        self.stage = self.about_graph(stage)


@contextmanager
def _outage_interrupts() -> Iterator[None]:
    """An outage of storage says nothing of the model, so no stage may record it as a result."""
    try:
        yield
    except Unavailable as outage:
        raise Interrupted(outage.detail) from outage


def _require_intact(digests: Iterable[tuple[StoredFile, Future[str]]]) -> None:
    for file, digest in digests:
        if digest.result() != file.sha256:
            raise Problem(
                "damaged_blob",
                f"The stored `{file.path}` no longer has its SHA-256. Run `onnxgate fsck`, then "
                "restore it or upload it again.",
            )
