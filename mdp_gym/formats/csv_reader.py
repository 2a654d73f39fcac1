"""Read a CSV file as a sheet, tolerating the variations of exported and hand-edited files."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..builders.categorical_column import CategoricalColumn
from ..builders.column_schema import ColumnSchema
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import FilePath, Indices
from . import csv_tokenizer
from .file_formats import CSV, report_format_mismatch
from .headers import HEADER_SEARCH_ROWS, HeaderCandidate, find_closest_header, make_header_error
from .sheet import Sheet
from .text_decoding import read_as_utf8

_DELIMITERS = ",;\t|"
# Text is truncated to this length before it is passed to the csv module, which limits field size.
_MAX_ROW_CHARACTERS = 100_000
# The header and the first data row must be within this many bytes of the start.
_PREFIX_BYTES = 300_000
_MAX_HEADER_LINE_BREAKS = 100


class _Header(NamedTuple):
    delimiter: str
    line_number: int  # 1-based
    last_line_number: int  # greater if a cell contains a line break
    cells: list[str]


def read_csv_sheet(path: FilePath, schema: ColumnSchema, encoding: str | None = None) -> Sheet:
    """Read the table below the first line of `path` that is a valid header for `schema`."""
    with report_format_mismatch(path, CSV):
        data = read_as_utf8(path, encoding)
        prefix = data[:_PREFIX_BYTES].decode(errors="ignore")
        first_lines = io.StringIO(prefix, newline="").readlines()
        header = _find_header(path, first_lines, schema)
    has_quotes = b'"' in data
    body_offset = len("".join(first_lines[: header.last_line_number]).encode())
    body = _extract_body(data, body_offset, header.delimiter, has_quotes)
    matches = schema.match_columns(header.cells)
    min_width = 1 + max(
        index for role in matches if role not in schema.nullable for index in matches[role]
    )
    aligner = _RowAligner(header, min_width, sample="".join(first_lines[header.last_line_number :]))
    try:
        arrays, irregular_rows = csv_tokenizer.split_columns(
            body, header.delimiter, aligner.regular_width, has_quotes
        )
    except ValueError as error:
        _compute_line_numbers(path, body, header)  # raises a more specific error if it can
        raise ModelError(f"{path} cannot be parsed as CSV: {error}") from None
    if irregular_rows or aligner.regular_width != len(header.cells):
        text_columns = list(map(csv_tokenizer.to_text_column, arrays))
        columns, row_errors = aligner.align_columns(text_columns, irregular_rows)
    else:
        numeric_columns = [index for role in schema.numeric for index in matches.get(role, ())]
        columns = csv_tokenizer.convert_columns(
            arrays,
            numeric_columns,
            probability_columns=matches.get("probability", ()),
            assume_decimal_point=header.delimiter == ",",
        )
        row_errors = {}
    row_count = len(columns[0])
    if has_quotes and _may_have_multiline_cell(body, row_count):
        line_numbers = _compute_line_numbers(path, body, header)
    else:
        line_numbers = np.arange(
            header.last_line_number + 1, header.last_line_number + 1 + row_count
        )
    return Sheet(
        source=str(path),
        row_noun="line",
        header_location=f"{path}, line {header.line_number}",
        column_names=header.cells,
        columns=columns,
        row_numbers=line_numbers,
        assume_decimal_point=header.delimiter == "," or any(map(_has_fractional_values, columns)),
        malformed_rows={line_numbers.item(row): message for row, message in row_errors.items()},
    )


def _find_header(path: FilePath, lines: list[str], schema: ColumnSchema) -> _Header:
    """Return the first line that has all required columns under one of the delimiters."""
    candidates = []
    for line_number in range(1, min(len(lines), HEADER_SEARCH_ROWS) + 1):
        text = "".join(lines[line_number - 1 : line_number + _MAX_HEADER_LINE_BREAKS])
        for delimiter in _DELIMITERS:
            cells = next(_parse_rows(text, delimiter), [])
            if not schema.find_missing_roles(cells):
                _check_header_quotes(f"{path}, line {line_number}", text, delimiter, cells)
                return _Header(
                    delimiter, line_number, line_number + _count_line_breaks(cells), cells
                )
            candidates.append(HeaderCandidate(f"{path}, line {line_number}", cells))
    closest = find_closest_header(schema, candidates, f"{path}, line 1")
    raise make_header_error(schema, candidates, closest)


def _count_line_breaks(cells: list[str]) -> int:
    return sum(len(re.findall(r"\r\n?|\n", cell)) for cell in cells)


def _check_header_quotes(location: str, text: str, delimiter: str, cells: list[str]) -> None:
    """Reject a header, the first row of `text`, in which an unbalanced quote absorbs data rows."""
    if not _count_line_breaks(cells):
        return
    try:
        next(_parse_rows(text, delimiter, strict=True))
    except csv.Error as error:
        raise ModelError(f"{location}: {error}; check for an unbalanced quote") from None


def _parse_rows(text: str, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    """Parse the first `_MAX_ROW_CHARACTERS` characters of `text` with the csv module."""
    lines = io.StringIO(text[:_MAX_ROW_CHARACTERS], newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _extract_body(data: bytes, start: int, delimiter: str, has_quotes: bool) -> memoryview:
    """Return `data[start:]` without trailing newlines, and without spaces before opening quotes.

    pyarrow recognizes a quote only as the first character of a cell.
    """
    if has_quotes and b' "' in data:
        spaces_before_quote = f'(?m)(^|{re.escape(delimiter)}) +"(?!")'.encode()
        data = re.sub(spaces_before_quote, rb'\1"', data[start:])
        start = 0
    stop = len(data)
    while stop > start and data[stop - 1] in b"\r\n":
        stop -= 1
    return memoryview(data)[start:stop] if stop > start else memoryview(b"\n")


def _has_fractional_values(column: CategoricalColumn) -> bool:
    if not column.is_numeric:
        return False
    values = column.to_array()
    return values.dtype.kind == "f" and bool((values % 1).any())


def _may_have_multiline_cell(body: memoryview, row_count: int) -> bool:
    """Return whether `body` has more line breaks than are needed to separate `row_count` rows."""
    body_bytes = np.frombuffer(body, np.uint8)
    return any(np.count_nonzero(body_bytes == newline) >= row_count for newline in b"\r\n")


def _compute_line_numbers(path: FilePath, body: memoryview, header: _Header) -> Indices:
    """Return the first line number of each row, allowing for cells that span lines.

    Parsing is strict, because an unbalanced quote would otherwise merge the rows that follow it.
    """
    lines = io.StringIO(str(body, "utf-8"), newline="")
    reader = csv.reader(lines, delimiter=header.delimiter, strict=True)
    line_numbers = [header.last_line_number + 1]
    try:
        line_numbers.extend(header.last_line_number + reader.line_num + 1 for _ in reader)
    except csv.Error as error:
        raise ModelError(
            f"{path}, line {line_numbers[-1]}: {error}; check for an unbalanced quote"
        ) from None
    return np.array(line_numbers[:-1])


class _RowAligner:
    """Aligns rows of varying width with the header.

    A row may omit optional trailing columns or have trailing empty cells. It is malformed if it
    has fewer than `min_width` cells, or a nonempty cell beyond the header.

    Attributes:
        regular_width: The cell count that the tokenizer expects: that of the first data row in
            `sample`. Rows of any other width are irregular.
    """

    def __init__(self, header: _Header, min_width: int, sample: str) -> None:
        self._header_width = len(header.cells)
        self._delimiter = header.delimiter
        self._min_width = min_width
        data_rows = (row for row in _parse_rows(sample, self._delimiter) if not self._is_blank(row))
        self.regular_width = max(len(next(data_rows, header.cells)), min_width)

    def align_columns(
        self, columns: list[CategoricalColumn], irregular_rows: dict[int, str]
    ) -> tuple[list[CategoricalColumn], dict[int, str]]:
        """Merge the `columns` of the regular rows with the text of `irregular_rows`.

        Returns:
            One column per header cell, and an error message for each malformed row, by row index.
        """
        row_count = len(columns[0]) + len(irregular_rows)
        regular_rows = np.delete(np.arange(row_count), list(irregular_rows))
        row_errors: dict[int, str] = {}
        for column in columns[self._header_width :]:
            overlong_rows = regular_rows[column.match_predicate(str.strip)].tolist()
            row_errors |= dict.fromkeys(overlong_rows, self._format_width_error(self.regular_width))
        parsed_rows = []
        for row_index, text in irregular_rows.items():
            row = next(_parse_rows(text, self._delimiter), [])
            if self._is_blank(row):
                row = []
            elif self._is_malformed(row):
                row_errors[row_index] = self._format_width_error(len(row))
            parsed_rows.append(row)

        empty_column = CategoricalColumn([""], np.zeros(len(regular_rows), dtype=np.int32))
        aligned_columns = []
        for index in range(self._header_width):
            cells, codes = (columns[index] if index < len(columns) else empty_column).factorize()
            if irregular_rows:
                new_cells = [row[index].strip() if index < len(row) else "" for row in parsed_rows]
                order = np.append(regular_rows, list(irregular_rows)).argsort()
                codes = np.append(codes, len(cells) + np.arange(len(new_cells)))[order]
                cells = cells + new_cells
            aligned_columns.append(CategoricalColumn.from_codes(cells, codes))
        return aligned_columns, row_errors

    def _is_blank(self, row: list[str]) -> bool:
        """Return whether `row` is empty or a comment."""
        return not "".join(row).strip() or (len(row) < self._min_width and row[0].startswith("#"))

    def _is_malformed(self, row: list[str]) -> bool:
        if len(row) <= self._header_width:
            return len(row) < self._min_width
        # If the header ends with optional columns, an unquoted delimiter shifts a value into them
        # and leaves only an empty cell beyond the header.
        has_optional_tail = self._min_width < self._header_width
        return has_optional_tail or bool("".join(row[self._header_width :]).strip())

    def _format_width_error(self, cell_count: int) -> str:
        if cell_count > self._header_width:
            hint = f"quote any cell that contains the delimiter {self._delimiter!r}"
        else:
            hint = f"check for a missing delimiter {self._delimiter!r}"
        return f"the row has {cell_count} cells, but the header has {self._header_width}; {hint}"
