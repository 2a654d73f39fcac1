"""Split delimited text into columns with pyarrow."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow
lazy import pyarrow.compute
lazy import pyarrow.csv

from ..builders.categorical_column import CategoricalColumn

_BLOCK_BYTES = 2**22  # pyarrow's unit of work, and therefore the maximum length of a row
_POWERS_OF_TEN = 10 ** np.arange(1, 19)


def split_columns(
    data: memoryview, delimiter: str, width: int, has_quotes: bool
) -> tuple[list[pyarrow.ChunkedArray], dict[int, str]]:
    """Tokenize `data`, in which most rows have `width` cells.

    Returns:
        One string array per column for those rows, and the text of each other row by row index.
    """
    irregular_rows: list[pyarrow.csv.InvalidRow] = []

    def record_irregular_row(row: pyarrow.csv.InvalidRow) -> str:
        irregular_rows.append(row)
        return "skip"

    column_names = list(map(str, range(width)))
    parse_options = pyarrow.csv.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=has_quotes,
        ignore_empty_lines=False,
        invalid_row_handler=record_irregular_row,
    )
    convert_options = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(column_names, pyarrow.string())
    )
    block_size = _choose_block_size(data) if has_quotes else _BLOCK_BYTES
    # Only the single-threaded reader reports row numbers, so irregular rows need a second pass.
    for use_threads in (True, False):
        irregular_rows.clear()
        read_options = pyarrow.csv.ReadOptions(
            use_threads=use_threads, block_size=block_size, column_names=column_names
        )
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(data), read_options, parse_options, convert_options
        )
        if not irregular_rows:
            break
    return table.columns, {row.number - 1: row.text for row in irregular_rows}


def _choose_block_size(data: memoryview) -> int:
    """Return a block size that splits no CRLF. pyarrow would drop its LF, even within quotes."""
    return next(
        size
        for size in count(_BLOCK_BYTES)
        if all(bytes(data[stop - 1 : stop + 1]) != b"\r\n" for stop in range(size, len(data), size))
    )


def convert_columns(
    arrays: list[pyarrow.ChunkedArray],
    numeric_columns: Collection[int],
    probability_columns: Collection[int],
    assume_decimal_point: bool,
) -> list[CategoricalColumn]:
    """Convert string arrays to columns, parsing numbers where their notation is unambiguous.

    Args:
        arrays: One string array per column.
        numeric_columns: Indices of the columns that hold numbers. They are parsed only if all
            their cells are finite float literals.
        probability_columns: Those of `numeric_columns` that hold probabilities.
        assume_decimal_point: Whether 1.500 is known to mean 1.5. A fractional probability
            establishes this too.
    """
    with ThreadPoolExecutor(pyarrow.cpu_count()) as executor:
        parsed_arrays = executor.map(_parse_floats, (arrays[index] for index in numeric_columns))
        floats = {
            index: values
            for index, values in zip(numeric_columns, parsed_arrays, strict=True)
            if values is not None
        }
        columns = {}
        if len(floats) == len(numeric_columns) and (
            assume_decimal_point or any((floats[index] % 1).any() for index in probability_columns)
        ):
            columns = {index: CategoricalColumn(values) for index, values in floats.items()}
        remaining = [index for index in range(len(arrays)) if index not in columns]
        converted = executor.map(_convert_column, (arrays[index] for index in remaining))
        columns |= zip(remaining, converted, strict=True)
    return [columns[index] for index in range(len(arrays))]


def to_text_column(array: pyarrow.ChunkedArray) -> CategoricalColumn:
    """Strip whitespace from the cells of `array`, and dictionary-encode them."""
    encoded = pyarrow.compute.utf8_trim_whitespace(array.combine_chunks()).dictionary_encode()
    codes: NDArray[Any] = np.from_dlpack(encoded.indices)
    return CategoricalColumn(encoded.dictionary.to_pylist(), codes)


def _convert_column(array: pyarrow.ChunkedArray) -> CategoricalColumn:
    """Return a numeric column if all cells are canonical nonnegative integers, or else text."""
    has_only_digits = all(map(_has_only_digits, array.chunks))
    if has_only_digits and (integers := _cast_array(array, pyarrow.int64())) is not None:
        # Leading zeros make the text longer than the total number of digits.
        powers = _POWERS_OF_TEN[integers.max(initial=0) >= _POWERS_OF_TEN]
        digit_count = len(integers) + sum(np.count_nonzero(integers >= power) for power in powers)
        text_length = pyarrow.compute.sum(pyarrow.compute.binary_length(array)).as_py()
        if text_length == digit_count:
            return CategoricalColumn(integers)
    return to_text_column(array)


def _has_only_digits(chunk: pyarrow.StringArray) -> bool:
    """Rule out the signs and hexadecimal numbers that a cast accepts, in one pass over the text."""
    _, _, text = chunk.buffers()
    characters = np.frombuffer(text or b"", np.uint8)
    return bool(
        characters.min(initial=ord("0")) >= ord("0") and characters.max(initial=0) <= ord("9")
    )


def _parse_floats(array: pyarrow.ChunkedArray) -> NDArray[np.float64] | None:
    """Return the cells as floats, or None unless all are finite float literals."""
    values = _cast_array(array, pyarrow.float64())
    return values if values is not None and np.isfinite(values.sum()) else None


def _cast_array(array: pyarrow.ChunkedArray, dtype: pyarrow.DataType) -> NDArray[Any] | None:
    """Return `array` cast to `dtype`, or None if the cast fails or there are no chunks."""
    try:
        chunks = [np.from_dlpack(chunk.cast(dtype)) for chunk in array.chunks]
    except pyarrow.ArrowInvalid:
        return None
    return np.concatenate(chunks) if chunks else None
