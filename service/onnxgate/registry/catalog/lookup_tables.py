"""Record the lookup tables of versions that an earlier release stored without them."""

from sqlalchemy import select

from onnxgate.domain.artifacts import STRUCTURE
from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.domain.inspection.structure import Structure
from onnxgate.registry.catalog.lookup import lock_model_by_id
from onnxgate.registry.context import Registry
from onnxgate.store.storage.base import read_extents
from onnxgate.store.tables.catalog import Version
from onnxgate.store.tables.publishing import Alias


def record_missing_tables(registry: Registry, model_id: int, number: int) -> None:
    """For a version and for those at the model's aliases, before a publication compares them."""
    at_aliases = select(Alias.version).where(Alias.model_id == model_id)
    involved = select(Version).where(
        Version.model_id == model_id, Version.number.in_(at_aliases) | (Version.number == number)
    )
    with registry.read() as session:
        lacking = {
            version.number: file
            for version in session.scalars(involved)
            if version.summary.tables is None and not version.parts
            for file in version.artifacts
            if file.path == STRUCTURE
        }
    for each, file in lacking.items():
        try:
            structure = Structure.unpack(b"".join(read_extents(registry.storage, file.extents)))
        except Unavailable:
            raise
        except Problem:
            continue  # a damaged version must not stop the one that replaces it
        with registry.write() as session:
            lock_model_by_id(session, model_id)
            version = session.get_one(Version, (model_id, each))
            version.summary = version.summary.model_copy(update={"tables": structure.tables})
