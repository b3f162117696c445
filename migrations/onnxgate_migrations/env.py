"""Alembic's entry point. `onnxgate.store.schema` hands it a connection inside a transaction."""

from alembic import context

from onnxgate.store import tables  # noqa: F401  (it fills the metadata)
from onnxgate.store.columns import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
