"""Copy a running registry into a folder, and restore one from there.

blobs/ab/ab12…                   shared by all snapshots, so a later backup copies only new ones
snapshots/20260131T020000.123456Z/
    tables/NAME.jsonl.gz         the database at one instant
    objects/…                    waiting uploads, and blobs that were damaged already
    manifest.json                written last: without it, a snapshot does not count
"""

import hashlib
import shutil
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import SYSTEM
from onnxgate.domain.base import Record
from onnxgate.domain.errors import Invalid, NotFound, Problem, Reason, quoted
from onnxgate.domain.files import inner_path
from onnxgate.registry.catalog.lookup import lock_model_by_id
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs import lifecycle, uploads
from onnxgate.registry.maintenance.fsck import Damage
from onnxgate.registry.maintenance.references import referenced_blobs, upload_parts
from onnxgate.store import schema, snapshots
from onnxgate.store.columns import now
from onnxgate.store.storage.base import Storage, blob_key, digest_in, sha256_of
from onnxgate.store.storage.folder import FolderStorage
from onnxgate.store.tables.jobs import Job, Upload

FORMAT = 1
_MANIFEST = "manifest.json"


class BackupManifest(Record):
    format: int
    created_at: datetime
    schema_revision: str
    tables: dict[str, str]
    """The SHA-256 of each table's file."""
    objects: dict[str, str]
    """The SHA-256 of each object, by its key."""
    damaged: list[str]
    """Blobs that were missing or changed in the registry itself."""


class BackupResult(Record):
    snapshot: str
    objects: int
    bytes_copied: int
    damaged: list[str]


class _Snapshot:
    def __init__(self, backup: Path, name: str) -> None:
        self.backup = backup
        self.name = name
        self.folder = backup / "snapshots" / name
        self.tables = self.folder / "tables"

    def root_of(self, key: str, sha256: str) -> Path:
        return self.backup if digest_in(key) == sha256 else self.folder / "objects"


def back_up(registry: Registry, backup: Path) -> BackupResult:
    registry.storage.probe()
    created_at = now()
    snapshot = _Snapshot(backup, f"{created_at:%Y%m%dT%H%M%S.%fZ}")
    snapshot.tables.mkdir(parents=True, mode=0o700)  # they hold the webhooks' secrets
    copier = _Copier(registry.storage, snapshot)
    try:
        with snapshots.consistent_read(registry.database) as connection:
            with Session(connection) as session:
                copier.copy(upload_parts(session))  # first, since jobs are using them up
                blobs = [blob_key(digest) for digest in referenced_blobs(session)]
            revision, tables = snapshots.dump(connection, snapshot.tables)
        copier.copy(blobs)
        manifest = BackupManifest(
            format=FORMAT,
            created_at=created_at,
            schema_revision=revision,
            tables=tables,
            objects=copier.objects,
            damaged=[key for key in blobs if copier.objects.get(key) != digest_in(key)],
        )
        with NamedTemporaryFile(dir=snapshot.folder) as file:
            Path(file.name).write_text(manifest.model_dump_json(indent=1))
            FolderStorage(snapshot.folder).put(_MANIFEST, Path(file.name))
    except BaseException:
        shutil.rmtree(snapshot.folder, ignore_errors=True)
        raise
    return _result(snapshot, manifest, copier.bytes_copied)


def restore(registry: Registry, backup: Path, name: str | None = None) -> BackupResult:
    """Fill an empty database. Its rows come last and at once, so a failed restore can be redone."""
    snapshot, manifest = _open(backup, name)
    snapshots.require_empty(registry.database, manifest.schema_revision, manifest.tables)
    for table, sha256 in manifest.tables.items():
        _require_intact(snapshots.file_of(snapshot.tables, table), sha256)
    size = 0
    for key, sha256 in manifest.objects.items():
        _require_intact(source := snapshot.root_of(key, sha256) / key, sha256)
        size += _put_copy(registry, key, source)
    snapshots.load(registry.database, manifest.schema_revision, snapshot.tables, manifest.tables)
    schema.migrate(registry.database)
    registry.notifier.install()
    _end_lost_uploads(registry, manifest.objects)
    return _result(snapshot, manifest, size)


def repair(registry: Registry, backup: Path, damage: Iterable[Damage]) -> list[str]:
    """Replace damaged blobs with the backup's intact copies, and give their keys."""
    _open(backup, None)
    repaired = []
    for key in (each.key for each in damage):
        if (digest := digest_in(key)) and sha256_of(backup / key) == digest:
            _put_copy(registry, key, backup / key)
            repaired.append(key)
    return repaired


class _Copier:
    def __init__(self, storage: Storage, snapshot: _Snapshot) -> None:
        self._storage = storage
        self._snapshot = snapshot
        self.objects: dict[str, str] = {}
        self.bytes_copied = 0

    def copy(self, keys: Iterable[str]) -> None:
        """Copy those of the objects that exist."""
        for key in keys:
            digest = digest_in(key)
            if digest and sha256_of(self._snapshot.backup / key) == digest:
                self.objects[key] = digest
                continue
            try:
                with suppress(FileNotFoundError):
                    self._copy(key)
            except Problem as problem:
                if problem.code != "damaged_blob":
                    raise

    def _copy(self, key: str) -> None:
        if (size := self._storage.size(key)) is None:
            return
        digest = hashlib.sha256()
        with NamedTemporaryFile(dir=self._snapshot.folder) as file:
            for block in self._storage.read(key, 0, size):
                digest.update(block)
                file.write(block)
            file.flush()
            root = self._snapshot.root_of(key, digest.hexdigest())
            FolderStorage(root).put(key, Path(file.name))
        self.objects[key] = digest.hexdigest()
        self.bytes_copied += size


def _open(backup: Path, name: str | None) -> tuple[_Snapshot, BackupManifest]:
    names = sorted(path.parent.name for path in backup.glob(f"snapshots/*/{_MANIFEST}"))
    if not names:
        raise NotFound("no_backup", f"{backup} holds no finished backup.")
    if name is not None and name not in names:
        known = quoted(reversed(names))
        raise NotFound("no_backup", f"{backup} has no snapshot `{name}`. It has: {known}.")
    snapshot = _Snapshot(backup, name or names[-1])
    try:
        manifest = BackupManifest.model_validate_json((snapshot.folder / _MANIFEST).read_bytes())
    except ValidationError:
        raise _damaged_backup(snapshot.folder / _MANIFEST) from None
    if manifest.format > FORMAT:
        raise Invalid("newer_backup", "A newer release wrote this backup. Upgrade.")
    if any(inner_path(key) != key for key in (*manifest.objects, *manifest.tables)):
        raise _damaged_backup(snapshot.folder / _MANIFEST)
    return snapshot, manifest


def _put_copy(registry: Registry, key: str, source: Path) -> int:
    """Storage would link to the file, and then one fault could damage both it and the backup."""
    with NamedTemporaryFile(dir=registry.settings.scratch_dir) as file:
        copy = Path(shutil.copyfile(source, file.name))
        copy.chmod(0o644)
        registry.storage.put(key, copy)
    return source.stat().st_size


def _end_lost_uploads(registry: Registry, restored: dict[str, str]) -> None:
    """A job can use up its upload between the database's instant and the copying of the bytes."""
    error = Reason("upload_lost", "Its upload is not in the restored backup. Send it again.")
    with registry.write() as session:
        lost = {part.upload for key, part in upload_parts(session).items() if key not in restored}
        waiting = select(Job).where(Job.key.in_(select(Upload.job_id).where(Upload.key.in_(lost))))
        for job in session.scalars(waiting).all():
            model = lock_model_by_id(session, job.model_id)
            lifecycle.abort_job(registry, session, model, job, "failed", error, SYSTEM.name)
        uploads.discard(registry, session, Upload.key.in_(lost))


def _require_intact(path: Path, sha256: str) -> None:
    if sha256_of(path) != sha256:
        raise _damaged_backup(path)


def _damaged_backup(path: Path) -> Problem:
    return Invalid(
        "damaged_backup",
        f"{path} is missing or has changed, so no row was restored. Use another copy of the "
        "backup, or another --snapshot.",
    )


def _result(snapshot: _Snapshot, manifest: BackupManifest, size: int) -> BackupResult:
    objects = len(manifest.objects)
    return BackupResult(
        snapshot=snapshot.name, objects=objects, bytes_copied=size, damaged=manifest.damaged
    )
