"""Every row that refers to stored bytes. What is not found here is garbage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import inspect, select
from sqlalchemy.orm import Session

from onnxgate.domain.files import StoredFile
from onnxgate.store.tables.catalog import Export, GoldenSet, Model, Version
from onnxgate.store.tables.jobs import Upload

_ROWS_AT_ONCE = {"yield_per": 500}


@dataclass(frozen=True)
class FileReference:
    kind: Literal["version", "goldens", "export"]
    model: str
    number: int
    """A version's number, or the goldens' revision."""
    file: StoredFile

    @property
    def blobs(self) -> set[str]:
        return {extent.blob for extent in self.file.extents}


def file_references(session: Session) -> Iterator[FileReference]:
    versions = (
        select(Model.name, Version.number, Version.files, Version.extents, Version.artifacts)
        .join(Version, Version.model_id == Model.id)
        .where(Version.deleted_at.is_(None))
    )
    for name, number, files, extents, artifacts in session.execute(
        versions, execution_options=_ROWS_AT_ONCE
    ):
        stored = [StoredFile(**dict(file), extents=extents[file.path]) for file in files]
        yield from (FileReference("version", name, number, file) for file in stored + artifacts)

    yield from _reference_outputs(session)

    goldens = select(Model.name, GoldenSet.revision, GoldenSet.file).join(
        GoldenSet, GoldenSet.model_id == Model.id
    )
    for name, revision, file in session.execute(goldens, execution_options=_ROWS_AT_ONCE):
        yield FileReference("goldens", name, revision, file)

    exports = select(Model.name, Export.version, Export.file).join(
        Export, Export.model_id == Model.id
    )
    for name, number, archive in session.execute(exports, execution_options=_ROWS_AT_ONCE):
        if archive:
            yield FileReference("export", name, number, archive)


def _reference_outputs(session: Session) -> Iterator[FileReference]:
    columns = inspect(session.connection()).get_columns(Version.__tablename__)
    if all(column["name"] != Version.reference_files.key for column in columns):
        return  # a backup is made before the migration that adds it
    with_reference = (
        select(Model.name, Version.number, Version.reference_files)
        .join(Version, Version.model_id == Model.id)
        .where(Version.reference_files.is_not(None))
    )
    for name, number, by_graph in session.execute(with_reference, execution_options=_ROWS_AT_ONCE):
        yield from (FileReference("version", name, number, f) for f in (by_graph or {}).values())


def referenced_blobs(session: Session) -> dict[str, int]:
    """The digest of each blob in use, and the size that its users need it to have."""
    needed: dict[str, int] = {}
    for reference in file_references(session):
        for blob, offset, length in reference.file.extents:
            needed[blob] = max(needed.get(blob, 0), offset + length)
    return needed


@dataclass(frozen=True)
class UploadPart:
    size: int
    model: str
    upload: str


def upload_parts(session: Session) -> dict[str, UploadPart]:
    """The objects that wait for a job, by key."""
    rows = session.execute(select(Upload.key, Upload.model, Upload.parts))
    return {
        key: UploadPart(size, model, upload) for upload, model, parts in rows for key, size in parts
    }
