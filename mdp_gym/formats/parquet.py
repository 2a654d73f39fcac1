"""Read a Parquet file as a sheet."""

import numpy as np
lazy import pyarrow.parquet

from ..builders.column_schema import ColumnSchema
from ..builders.labelled_rows import MAX_PYTHON_OUTCOMES
from ..builders.named_columns import NamedColumns
from ..utils.argument_checks import ModelError, check_size
from ..utils.type_aliases import FilePath
from .dataframes import build_sheet
from .file_formats import PARQUET, report_format_mismatch
from .sheet import Sheet

_MAX_VALUES = 250_000_000
_MAX_UNCOMPRESSED_BYTES = 2_000_000_000


def read_parquet_sheet(path: FilePath, schema: ColumnSchema) -> Sheet:
    """Read the table in `path`. Its rows are numbered from 0."""
    with open(path, "rb") as file, report_format_mismatch(path, PARQUET):
        try:
            metadata = pyarrow.parquet.read_metadata(file)
            _check_table_size(path, metadata)
            # Repeated strings stay dictionary-encoded, so the size limits also bound the memory.
            table = pyarrow.parquet.ParquetFile(
                file, metadata=metadata, read_dictionary=range(metadata.num_columns)
            ).read()
        except MemoryError:
            raise
        except (pyarrow.ArrowException, OSError) as error:
            raise ModelError(
                f"{path} is corrupt or not a Parquet file ({error}). Write it again"
            ) from None
    columns = NamedColumns(str(path), table.column_names, table.columns, np.arange(len(table)))
    return build_sheet(columns, schema)


def _check_table_size(path: FilePath, metadata: pyarrow.parquet.FileMetaData) -> None:
    check_size(f"rows in {path}", metadata.num_rows, MAX_PYTHON_OUTCOMES)
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    value_count = sum(
        group.column(index).num_values for group in groups for index in range(group.num_columns)
    )
    check_size(f"values in {path}", value_count, _MAX_VALUES)
    byte_count = sum(group.total_byte_size for group in groups)
    check_size(f"uncompressed bytes in {path}", byte_count, _MAX_UNCOMPRESSED_BYTES)
