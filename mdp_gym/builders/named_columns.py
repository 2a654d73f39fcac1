"""Extract named columns from DataFrames, Arrow tables, arrays, dictionaries and records.

pandas and polars are optional, so their objects are recognized by their attributes.
"""

import dataclasses
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow

from ..utils.argument_checks import ModelError, check_size
from .labelled_rows import MAX_PYTHON_OUTCOMES


class NamedColumns(NamedTuple):
    """A table whose cells have not been interpreted.

    Attributes:
        source: Description of the input in error messages.
        names: The name of each column.
        columns: Lists, arrays, Series or Arrow arrays, all in the same row order.
        row_labels: Identifies each row in error messages: an array, or a DataFrame's index.
    """

    source: str
    names: list[Any]
    columns: list[Any]
    row_labels: Any


def extract_columns(table: Any) -> NamedColumns | None:
    """Return the columns of `table`, or None if it is not stored as named columns."""
    if isinstance(table, Mapping):
        return _extract_mapping_columns(table)
    if isinstance(table, np.ndarray) and table.dtype.names:
        source = "the array"
        names = list(table.dtype.names)
        columns = [table[name].ravel() for name in names]
    elif hasattr(table, "iloc"):  # pandas
        if table.ndim == 2:
            return _extract_pandas_columns(table)
        is_table = table.index.nlevels > 1 and table.dtype.kind in "iuf"  # as from `value_counts`
        return _extract_pandas_columns(table.to_frame()) if is_table else None
    elif hasattr(table, "get_columns"):  # polars
        source = "the DataFrame"
        names = list(table.columns)
        columns = [
            series.to_list() if series.null_count() else series for series in table.get_columns()
        ]
    elif hasattr(table, "__arrow_c_stream__"):
        source = "the Arrow table"
        arrow_table = pyarrow.table(table)
        names = arrow_table.column_names
        columns = arrow_table.columns
    else:
        return None
    return NamedColumns(source, names, columns, np.arange(_count_rows(columns)))


def get_record_fields(row: Any) -> tuple[Any, ...] | None:
    """Return the field names of a record, or None if the items of `row` have only positions."""
    if hasattr(row, "keys"):  # a dictionary, a Series or an sqlite3.Row
        return tuple(row.keys())
    if hasattr(row, "_fields"):
        return tuple(row._fields)
    if dataclasses.is_dataclass(row):
        return tuple(field.name for field in dataclasses.fields(row))
    return row.dtype.names if isinstance(row, np.void) else None


def extract_record_columns(rows: Sequence[Any]) -> NamedColumns:
    """Return the columns of a list of records. A field that a record lacks is None."""
    records = [_as_dictionary(row, index) for index, row in enumerate(rows)]
    names = list(dict.fromkeys(name for record in records for name in record))
    columns = [[record.get(name) for record in records] for name in names]
    return NamedColumns("the records", names, columns, np.arange(len(records)))


def to_cell_list(column: Any) -> list[Any]:
    """Convert an item of `NamedColumns.columns` to a list, with None for each missing cell."""
    for method_name in ("to_pylist", "tolist", "to_list"):
        if hasattr(column, method_name):
            column = getattr(column, method_name)()
            break
    return [None if is_missing(cell) else cell for cell in column]


def is_missing(cell: object) -> bool:
    """Return whether `cell` is None, NaN, masked, or one of pandas' missing values."""
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    return type(cell).__name__ in ("NoneType", "MaskedConstant", "NAType", "NaTType")


def _count_rows(columns: Sequence[Any]) -> int:
    row_count = len(columns[0]) if columns else 0
    check_size("rows", row_count, MAX_PYTHON_OUTCOMES)
    return row_count


def _as_dictionary(row: Any, index: int) -> Mapping[Any, object]:
    if isinstance(row, dict):
        return row
    field_names = get_record_fields(row)
    if field_names is None:
        raise ModelError(f"row {index} is {row!r}, expected a record with named fields")
    if hasattr(row, "keys") or isinstance(row, np.void):
        return {name: row[name] for name in field_names}
    if isinstance(row, Sequence):  # a field may be named like a method, such as count
        return dict(zip(field_names, row, strict=True))
    return {name: getattr(row, name) for name in field_names}


def _extract_pandas_columns(frame: Any) -> NamedColumns:
    check_size("rows", len(frame), MAX_PYTHON_OUTCOMES)
    names = []
    columns = []
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            names.append(name)
            columns.append(frame.index.get_level_values(level))
    names += list(frame.columns)
    columns += [series for _, series in frame.items()]
    return NamedColumns("the DataFrame", names, columns, frame.index)


def _extract_mapping_columns(mapping: Mapping[Any, Any]) -> NamedColumns:
    columns: dict[Any, Any] = {}
    row_keys = {}
    for name, column in mapping.items():
        if isinstance(column, str) or not isinstance(column, Iterable):
            raise ModelError(
                f"column {name!r} of the dictionary must be a list with one entry per row, got a "
                f"{type(column).__name__}"
            )
        if hasattr(column, "keys"):  # a Series, or a column of `DataFrame.to_dict()`
            row_keys[name] = column.keys()
        cells = column.values() if isinstance(column, Mapping) else column
        is_array = hasattr(cells, "dtype") or hasattr(cells, "to_pylist")
        columns[name] = cells if is_array else list(cells)
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise ModelError(f"the dictionary's columns differ in length: {sorted(lengths)}")
    row_count = _count_rows(list(columns.values()))
    aligned_columns = _align_columns(columns, row_keys)
    return NamedColumns("the dictionary", list(columns), aligned_columns, np.arange(row_count))


def _align_columns(columns: dict[Any, Any], row_keys: dict[Any, Any]) -> list[Any]:
    """Reorder each column that has `row_keys` to the row order of the first such column."""
    first_name, first_keys = next(iter(row_keys.items()), (None, ()))
    aligned_columns = dict(columns)
    for name, keys in row_keys.items():
        if _are_keys_equal(keys, first_keys):
            continue
        prefix = f"the columns {first_name!r} and {name!r} of the dictionary have different indices"
        if len(row_keys) < len(columns):
            raise ModelError(
                f"{prefix}, so the row order of the columns without an index is ambiguous. Give "
                "every column an index, or use one order"
            )
        cell_by_key = dict(zip(keys, to_cell_list(columns[name]), strict=True))
        if len(cell_by_key) < len(keys):
            raise ModelError(f"{prefix} with duplicate labels. Use unique labels, or one order")
        if unmatched_keys := cell_by_key.keys() - set(first_keys):
            key = next(key for key in cell_by_key if key in unmatched_keys)
            raise ModelError(f"{prefix}: only {name!r} has the label {key!r}")
        aligned_columns[name] = [cell_by_key[key] for key in first_keys]
    return list(aligned_columns.values())


def _are_keys_equal(keys: Any, other_keys: Sequence[Hashable]) -> bool:
    if hasattr(keys, "equals") and hasattr(other_keys, "equals"):  # avoids a conversion to lists
        return bool(keys.equals(other_keys))
    return list(keys) == list(other_keys)
