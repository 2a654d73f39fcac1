"""Read and write Excel workbooks."""

import io
import math
import re
import zipfile
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from openpyxl import Workbook
lazy from openpyxl.cell import WriteOnlyCell
lazy from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from ..builders.categorical_column import CategoricalColumn
from ..builders.column_schema import ColumnSchema
from ..utils.argument_checks import ModelError, check_size
from ..utils.type_aliases import FilePath
from .atomic_write import open_atomic_writer
from .file_formats import XLSX, report_format_mismatch
from .headers import HEADER_SEARCH_ROWS, HeaderCandidate, find_closest_header, make_header_error
from .label_parsing import MIN_INEXACT_INTEGER
from .sheet import Sheet, UnreadableCell
from .xlsx_metadata import WorkbookMetadata, WorksheetFormulas

MAX_ROWS = 1_048_576  # Excel's limit
_MAX_UNCOMPRESSED_BYTES = 1_000_000_000
_MAX_EXACT_INTEGER = 10**15 - 1  # Excel keeps 15 significant digits
_MAX_CELL_CHARACTERS = 32_767  # Excel's limit
# Characters that XML forbids or normalizes, and an underscore that could start an escape sequence.
_ESCAPED_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_UNCALCULATED_FORMULA = UnreadableCell(
    "is a formula that was never calculated. Open and save the workbook in a spreadsheet "
    "application, or replace the formulas with values"
)

# `NamedTuple` evaluates its annotations. The alias keeps the import of calamine lazy.
type _Worksheet = CalamineSheet


class _TableLocation(NamedTuple):
    """A worksheet, and the 0-based row of the header in it."""

    title: str
    source: str  # for error messages
    worksheet: _Worksheet
    header_row: int
    formulas: WorksheetFormulas


def read_xlsx_sheet(path: FilePath, schema: ColumnSchema, name: str | int | None = None) -> Sheet:
    """Read the worksheet with the title or index `name`. Formulas yield their cached values.

    If `name` is None, exactly one worksheet must have a valid header for `schema`.
    """
    with open(path, "rb") as file, report_format_mismatch(path, XLSX):
        try:
            archive = zipfile.ZipFile(file)
            byte_count = sum(member.file_size for member in archive.infolist())
            check_size(f"uncompressed bytes in {path}", byte_count, _MAX_UNCOMPRESSED_BYTES)
            metadata = WorkbookMetadata(archive)
            file.seek(0)
            content = metadata.replace_unsupported_dimensions(file.read())
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
            titles = _select_worksheets(path, workbook, name)
            return _read_table(_find_table(path, workbook, metadata, titles, schema))
        except ModelError, MemoryError:
            raise
        except Exception as error:  # corrupt input can raise any exception type
            raise ModelError(
                f"{path} is corrupt, encrypted or not an .xlsx workbook ({error}). Save it again"
            ) from None


def _select_worksheets(
    path: FilePath, workbook: CalamineWorkbook, name: str | int | None
) -> list[str]:
    """Return the titles of the worksheets that `name` selects: all of them if it is None."""
    titles = [
        sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
    ]
    selected = [title for index, title in enumerate(titles) if name in (None, index, title)]
    if not selected:
        raise ModelError(f"{path} has no sheet {name!r}; its sheets are {titles}")
    return selected


def _find_table(
    path: FilePath,
    workbook: CalamineWorkbook,
    metadata: WorkbookMetadata,
    titles: list[str],
    schema: ColumnSchema,
) -> _TableLocation:
    """Return the only worksheet among `titles` that has a valid header for `schema`."""
    candidates = []
    tables = []
    for title in titles:
        source = f"{path}, sheet {title!r}"
        formulas = metadata.scan_worksheet(title, source)
        worksheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
        first_rows = worksheet.to_python(skip_empty_area=False, nrows=HEADER_SEARCH_ROWS)
        for row, cells in enumerate(first_rows):
            if not schema.find_missing_roles(cells):
                tables.append(_TableLocation(title, source, worksheet, row, formulas))
                break
            candidates.append(HeaderCandidate(f"{source}, row {row + 1}", cells))
    if len(tables) > 1:
        raise ModelError(
            f"{path}: the sheets {[table.title for table in tables]} each contain a table; select "
            "one with sheet= or --sheet"
        )
    if not tables:
        raise make_header_error(
            schema, candidates, find_closest_header(schema, candidates, str(path))
        )
    return tables[0]


def _read_table(table: _TableLocation) -> Sheet:
    rows: list[list[Any]] = table.worksheet.to_python(skip_empty_area=False, preserve_errors=True)
    header = list(map(_normalize_cell, rows[table.header_row]))
    for row, column in list(table.formulas.find_uncalculated_cells(rows)):
        # calamine omits trailing rows that have no values.
        rows += [[""] * len(header) for _ in range(len(rows), row + 1)]
        if column < len(header):
            rows[row][column] = _UNCALCULATED_FORMULA
    _fill_merged_cells(rows, table)
    first_data_row = table.header_row + 1
    raw_columns = list(zip(*rows[first_data_row:], strict=True)) or [()] * len(header)
    return Sheet(
        source=table.source,
        row_noun="row",
        header_location=f"{table.source}, row {table.header_row + 1}",
        column_names=header,
        columns=list(map(_convert_column, raw_columns)),
        row_numbers=np.arange(first_data_row, len(rows)) + 1,
        assume_decimal_point=False,  # a number stored as text uses its author's locale
    )


def _fill_merged_cells(rows: list[list[Any]], table: _TableLocation) -> None:
    """Copy the value of each vertically merged data cell to all rows that it spans."""
    for (first_row, column), (last_row, last_column) in table.worksheet.merged_cell_ranges or ():
        is_data_row = table.header_row < first_row < len(rows)
        if is_data_row and column == last_column < len(rows[first_row]):
            for row in rows[first_row + 1 : last_row + 1]:
                row[column] = rows[first_row][column]


def _convert_column(cells: Sequence[object]) -> CategoricalColumn:
    cell_types = set(map(type, cells))
    if cell_types == {float}:
        values = np.array(cells)
        if ((np.abs(values) < MIN_INEXACT_INTEGER) & (values == values.round())).all():
            return CategoricalColumn(values.astype(np.int64))
    if {bool, float} <= cell_types:  # TRUE and 1 are equal in Python, but not in a workbook
        cells = [str(cell) if type(cell) is bool else cell for cell in cells]
    if CellError in cell_types:
        cells = list(map(_normalize_cell, cells))
    return CategoricalColumn.from_cells(cells).map_cells(_normalize_cell)


def _normalize_cell(cell: object) -> object:
    """Convert integral floats to int, strip strings, and mark error values as unreadable."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < MIN_INEXACT_INTEGER else cell
    if type(cell) is str:
        return cell.strip()
    return UnreadableCell(f"is the error {cell.value}") if isinstance(cell, CellError) else cell


def write_xlsx(path: FilePath, rows: Iterable[Sequence[object]]) -> None:
    """Write `rows` to a workbook. Strings are stored as text, never as formulas."""
    workbook = Workbook(write_only=True)
    worksheet = workbook.create_sheet()

    def convert_value(value: object) -> object:
        if type(value) is float and math.isfinite(value):
            return value
        if type(value) is int and abs(value) <= _MAX_EXACT_INTEGER:
            return value
        text = _ESCAPED_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))
        if len(text) > _MAX_CELL_CHARACTERS:
            raise ModelError(
                f"the text {text[:40]!r}... exceeds the {_MAX_CELL_CHARACTERS:,} characters of a "
                "workbook cell; write a .csv file"
            )
        cell = WriteOnlyCell(worksheet, text)
        cell.data_type = "s"
        return cell

    with open_atomic_writer(path) as file:
        for row in rows:
            worksheet.append(list(map(convert_value, row)))
        workbook.save(file)
