"""Convert the named columns of an in-memory table to a sheet."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow

from ..builders.categorical_column import CategoricalColumn
from ..builders.column_schema import ColumnSchema
from ..builders.named_columns import NamedColumns, is_missing, to_cell_list
from ..utils.argument_checks import ModelError
from .headers import HEADER_SEARCH_ROWS, HeaderCandidate, make_header_error
from .sheet import Sheet, UnreadableCell


def build_sheet(table: NamedColumns, schema: ColumnSchema) -> Sheet:
    """Convert `table`, which must have the columns that `schema` requires."""
    source = table.source
    if not len(table.row_labels):
        raise ModelError(f"{source} has no rows")
    columns = list(map(_convert_column, table.columns))
    if schema.find_missing_roles(table.names):
        # The first rows allow the error to recognize a transition matrix.
        candidates = [HeaderCandidate(source, ["", *table.names])]
        for row, label in enumerate(table.row_labels[:HEADER_SEARCH_ROWS]):
            candidates.append(HeaderCandidate(source, [label, *(cells[row] for cells in columns)]))
        raise make_header_error(schema, candidates, closest=HeaderCandidate(source, table.names))
    return Sheet(
        source=source,
        row_noun="row",
        header_location=source,
        column_names=table.names,
        columns=columns,
        row_numbers=table.row_labels,
        has_typed_labels=True,
        id_columns=_find_id_columns(table),
    )


def _find_id_columns(table: NamedColumns) -> tuple[int, ...]:
    """Return the column that is a DataFrame's index, if its labels identify the rows."""
    index = table.row_labels
    name = getattr(index, "name", None)
    is_id = name is not None and name in table.names and index.is_unique and index.dtype.kind != "f"
    return (table.names.index(name),) if is_id else ()


def _convert_column(values: Any) -> CategoricalColumn:
    """Convert a Series, an array or a list. Missing and masked values become empty cells."""
    if hasattr(values, "to_pylist"):
        return _convert_arrow_column(values)
    if hasattr(values, "dtype"):
        is_text = str(values.dtype) in ("str", "string", "category")
        if is_text and hasattr(values, "factorize"):  # pandas encodes these dtypes quickly
            codes, distinct_cells = values.factorize()
            cells = [*distinct_cells.tolist(), ""]  # a missing cell has the code -1
            column = CategoricalColumn.from_codes(cells, codes % len(cells))
            return column.take(slice(None))  # drops the empty cell if no row uses it
        array = np.asarray(values)
        kind = array.dtype.kind
        is_complete = kind in "biu" or (kind == "f" and not np.isnan(array.sum()))
        if array.ndim == 1 and is_complete and not np.ma.is_masked(values):
            return CategoricalColumn(array)
        values = to_cell_list(values)
    return _encode_cells(values)


def _convert_arrow_column(values: pyarrow.Array | pyarrow.ChunkedArray) -> CategoricalColumn:
    array = values.combine_chunks() if isinstance(values, pyarrow.ChunkedArray) else values
    is_numeric = pyarrow.types.is_integer(array.type) or pyarrow.types.is_floating(array.type)
    if is_numeric and not array.null_count:
        return _convert_column(np.from_dlpack(array))
    if pyarrow.types.is_string(array.type) or pyarrow.types.is_large_string(array.type):
        array = array.dictionary_encode()
    if not pyarrow.types.is_dictionary(array.type):
        return _encode_cells(list(map(convert_lists_to_tuples, array.to_pylist())))
    cells = ["" if is_missing(cell) else cell for cell in [*array.dictionary.to_pylist(), None]]
    codes: NDArray[Any] = np.from_dlpack(
        array.indices.cast(pyarrow.int64()).fill_null(len(cells) - 1)
    )
    return CategoricalColumn.from_codes(cells, codes).take(slice(None))


def convert_lists_to_tuples(value: object) -> object:
    """Convert nested lists to tuples, so that they can be labels."""
    return tuple(map(convert_lists_to_tuples, value)) if isinstance(value, list) else value


def _encode_cells(cells: list[Any]) -> CategoricalColumn:
    try:
        column = CategoricalColumn.from_cells(cells)
    except ModelError:
        column = CategoricalColumn.from_cells(list(map(_replace_unhashable, cells)))
    return column.map_cells(lambda cell: "" if is_missing(cell) else cell)


def _replace_unhashable(cell: object) -> object:
    if is_missing(cell):
        return None
    if _is_hashable(cell):
        return cell
    is_vector = isinstance(cell, list | np.ndarray) and any(
        isinstance(item, Real) for item in (cell.flat if isinstance(cell, np.ndarray) else cell)
    )
    return UnreadableCell("must be hashable, such as a tuple", may_be_number=is_vector)


def _is_hashable(cell: object) -> bool:
    return all(map(_is_hashable, cell)) if isinstance(cell, tuple) else isinstance(cell, Hashable)
