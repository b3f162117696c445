"""Find stored bytes that are lost or changed, and name the files that they belong to."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal

from sqlalchemy import select, text
from sqlalchemy.orm import Session

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Problem
from onnxgate.registry.catalog.lookup import SERVING
from onnxgate.registry.context import Registry
from onnxgate.registry.maintenance.references import (
    FileReference,
    file_references,
    referenced_blobs,
    upload_parts,
)
from onnxgate.store.storage.base import Storage, blob_key, read_extents
from onnxgate.store.tables.catalog import Model, Report, Version
from onnxgate.store.tables.publishing import Alias, AliasMove

DamageKind = Literal["missing", "cut_short", "changed"]
_READERS = 4


class AffectedFile(Record):
    kind: Literal["version", "goldens", "export", "upload"]
    model: str
    number: int | None = None
    path: str
    aliases: list[str] = []


class Damage(Record):
    key: str
    harm: DamageKind
    affects: list[AffectedFile]


class FsckResult(Record):
    clean: bool
    blobs: int
    bytes: int
    damage: list[Damage]
    database_faults: list[str]


def verify(registry: Registry, *, quick: bool = False) -> FsckResult:
    """`quick` compares only sizes, and reads no blob."""
    storage = registry.storage
    storage.probe()
    with registry.read() as session:
        needed = referenced_blobs(session)
        faults = list(_database_faults(session))
    with ThreadPoolExecutor(_READERS) as readers:
        kinds = readers.map(partial(_damage_to, storage, quick), needed, needed.values())
        damaged = {digest: kind for digest, kind in zip(needed, kinds, strict=True) if kind}
    damage = [*_damaged_blobs(registry, damaged), *_damaged_uploads(registry)]
    return FsckResult(
        clean=not (damage or faults),
        blobs=len(needed),
        bytes=sum(needed.values()),
        damage=damage,
        database_faults=faults,
    )


def _damage_to(storage: Storage, quick: bool, digest: str, needed: int) -> DamageKind | None:
    key = blob_key(digest)
    if (size := storage.size(key)) is None:
        return "missing"
    if size < needed:
        return "cut_short"
    return None if quick or _hashes_to(storage.read(key, 0, size), digest) else "changed"


def _damaged_blobs(registry: Registry, damaged: dict[str, DamageKind]) -> Iterator[Damage]:
    """Files are judged by their own digests: one that uses only a blob's intact part is fine.

    The rows are read again, since a version may have been deleted and collected meanwhile.
    """
    if not damaged:
        return
    with registry.read() as session:
        candidates = [each for each in file_references(session) if each.blobs & damaged.keys()]
        served = session.execute(
            select(Model.name, Alias.version, Alias.name)
            .join(Alias, Alias.model_id == Model.id)
            .where(SERVING)
        ).all()

    def affected(reference: FileReference) -> AffectedFile:
        at = (reference.kind, reference.model, reference.number)
        return AffectedFile(
            kind=reference.kind,
            model=reference.model,
            number=reference.number,
            path=reference.file.path,
            aliases=sorted(
                alias for model, number, alias in served if ("version", model, number) == at
            ),
        )

    broken = [
        each
        for each in candidates
        if not _hashes_to(read_extents(registry.storage, each.file.extents), each.file.sha256)
    ]
    for digest, kind in damaged.items():
        if files := [affected(each) for each in broken if digest in each.blobs]:
            yield Damage(key=blob_key(digest), harm=kind, affects=files)


def _damaged_uploads(registry: Registry) -> Iterator[Damage]:
    with registry.read() as session:
        before = upload_parts(session)
    sizes = {key: registry.storage.size(key) for key in before}
    with registry.read() as session:
        after = upload_parts(session)  # a job takes an upload's row before its bytes
    for key, part in after.items():
        if (size := sizes.get(key, part.size)) != part.size:
            affected = AffectedFile(kind="upload", model=part.model, path=part.upload)
            yield Damage(key=key, harm="missing" if size is None else "changed", affects=[affected])


def _database_faults(session: Session) -> Iterator[str]:
    if session.get_bind().dialect.name == "sqlite":
        findings = session.scalars(text("PRAGMA quick_check"))
        yield from (f"SQLite: {finding}" for finding in findings if finding != "ok")
    passed = (
        select(Report.id)
        .join(AliasMove, AliasMove.report_id == Report.id)
        .where(AliasMove.id == Alias.move_id, Report.verdict == "passed")
        .where(Report.version == Alias.version, Report.digest == Version.digest)
    )
    invalid = (
        select(Model.name, Alias.name, Alias.version)
        .join(Alias, Alias.model_id == Model.id)
        .join(Version, (Version.model_id == Model.id) & (Version.number == Alias.version))
        .where(SERVING, ~passed.exists() | Version.deleted_at.is_not(None))
    )
    for model, alias, number in session.execute(invalid):
        yield f"{model}@{alias} serves version {number}, which is deleted or never passed."


def _hashes_to(blocks: Iterable[bytes], expected: str) -> bool:
    digest = hashlib.sha256()
    try:
        for block in blocks:
            digest.update(block)
    except Problem as problem:
        if problem.code != "damaged_blob":
            raise
        return False
    except FileNotFoundError:
        return False
    return digest.hexdigest() == expected
