"""Read a Parquet file as a table."""

import pyarrow as pa
import pyarrow.parquet

from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.raw import bad_goldens
from onnxgate_workers.engine.goldens.tables.table import Table


def read(content: Content, what: str) -> Table:
    try:
        source = pa.BufferReader(content.read())
        file = pyarrow.parquet.ParquetFile(source, page_checksum_verification=True)
        table = file.read(use_threads=False)
        table.validate(full=True)
        names, columns = table.column_names, [_plain(column) for column in table.columns]
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise bad_goldens(
            f"Read as Parquet, {what} is damaged or cut off. Save or copy it again. "
            f"The reader says: {' '.join(str(error).split())[:200]}"
        ) from None
    if table.num_rows != file.metadata.num_rows:
        raise bad_goldens(
            f"Read as Parquet, {what} is damaged: it has {table.num_rows} of its "
            f"{file.metadata.num_rows} rows. Save or copy it again."
        )
    if not table.num_rows or not columns:
        raise bad_goldens(f"There is no row of values in {what}.")
    indices = frozenset(number for number, name in enumerate(names) if name in index)
    return Table(what, names, columns, lambda row: f"row {row + 1}", index=indices)


def _plain(column: pa.ChunkedArray) -> pa.Array:
    cells = column.combine_chunks()
    if isinstance(cells, pa.DictionaryArray):  # a pandas category
        return cells.dictionary_decode()
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells
