"""Convert the cells of a sheet to numbers and booleans."""

import re
from datetime import date
from decimal import Decimal
from numbers import Real

import numpy as np

from ..builders.categorical_column import CategoricalColumn
from ..utils.argument_checks import SUM_TOLERANCE
from ..utils.type_aliases import Floats, Mask
from ..validation import SUM_ROUNDING_ERROR
from .number_parsing import (
    CURRENCY_SYMBOLS,
    find_decimal_separators,
    parse_float_literals,
    parse_number,
)
from .sheet import Sheet

_PERCENT_COLUMN_NAME = re.compile(r"%|percent|\bpct\b", re.IGNORECASE)
BOOLEAN_SPELLINGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "x", "1", "1.0", "wahr", "vrai"], True),
    **dict.fromkeys(["false", "f", "no", "n", "", "-", "0", "0.0", "falsch", "faux"], False),
}


def detect_decimal_separators(sheet: Sheet, numeric_columns: list[int]) -> set[str]:
    """Return the decimal separators used in the probability column and in `numeric_columns`."""
    probability_text = "".join(
        cell for role in sheet.get_roles("probability") for cell in _get_text_cells(sheet[role])
    )
    other_cells = [
        cell for index in numeric_columns for cell in _get_text_cells(sheet.columns[index])
    ]
    if sheet.assume_decimal_point and "," not in probability_text + "".join(other_cells):
        return {"."}
    # A probability has no thousands separator, so any separator in it is a decimal one.
    separators = {separator for separator in ".," if separator in probability_text}
    return separators | find_decimal_separators(other_cells)


def parse_probabilities(sheet: Sheet, decimal_separators: set[str]) -> Floats:
    """Parse the probability column, and check that its values are in [0, 1]."""
    column = sheet["probability"]
    column_index = sheet.column_indices["probability"]
    values = parse_numeric_column(sheet, column_index, "probability", decimal_separators)
    upper_bound = 1 + SUM_TOLERANCE
    # A percentage column may also hold fractions, because a spreadsheet displays 0.75 as 75%.
    is_percentage = _PERCENT_COLUMN_NAME.search(str(sheet.get_column_name("probability")))
    if is_percentage and values.max() > upper_bound:
        has_percent_sign = column.match_predicate(lambda cell: "%" in str(cell))
        values = np.where(has_percent_sign, values, values / 100)
    if not -SUM_ROUNDING_ERROR <= values.min() <= values.max() <= upper_bound:
        row = int(((values >= -SUM_ROUNDING_ERROR) & (values <= upper_bound)).argmin())
        raise sheet.make_row_error(
            row,
            f"the probability {column[row]!r} must be from 0 to 1; for a percentage, add a % sign "
            "to the cell or to the column name",
        )
    return values


def parse_numeric_column(
    sheet: Sheet, column_index: int, description: str, decimal_separators: set[str]
) -> Floats:
    """Parse a column as floats. `description` names it in error messages."""
    column = sheet.columns[column_index]
    if column.is_numeric:
        return np.asarray(column.cells, dtype=float)
    cells, codes = column.factorize()
    values = parse_float_literals(cells) if decimal_separators == {"."} else None
    if values is None:
        _check_single_currency(sheet, column, description)
        values = np.empty(len(cells))
        for index, cell in enumerate(cells):
            try:
                values[index] = _parse_cell(cell, decimal_separators)
            except ValueError as error:
                row = column.match_value(cell).argmax()
                message = f"the {description} {str(cell)!r} {error}"
                raise sheet.make_row_error(row, message) from None
    return values[codes]


def parse_terminated_flags(sheet: Sheet) -> Mask | None:
    """Parse the `terminated` column as booleans, or return None if the sheet has none."""
    if "terminated" not in sheet.column_indices:
        return None
    column = sheet["terminated"]
    is_invalid = column.match_predicate(lambda cell: str(cell).lower() not in BOOLEAN_SPELLINGS)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise sheet.make_row_error(
            row,
            f"column {sheet.get_column_name('terminated')!r} is the termination flag and must be "
            f"true or false, got {column[row]!r}. To skip it, list it in ignore= or --ignore",
        )
    return column.match_predicate(lambda cell: BOOLEAN_SPELLINGS[str(cell).lower()])


def is_number(cell: object) -> bool:
    """Return whether `cell` can be parsed as a number."""
    try:
        _parse_cell(cell, {"."})
    except ValueError:
        return False
    return True


def _check_single_currency(sheet: Sheet, column: CategoricalColumn, description: str) -> None:
    """Reject a column with several currency symbols, which parsing would discard."""
    text = "".join(_get_text_cells(column))
    symbols = sorted((symbol for symbol in CURRENCY_SYMBOLS if symbol in text), key=text.index)
    if len(symbols) > 1:
        row = int(column.match_predicate(lambda cell: symbols[1] in str(cell)).argmax())
        raise sheet.make_row_error(
            row,
            f"the {description} {column[row]!r} is in {symbols[1]}, but the column also has "
            f"amounts in {symbols[0]}; convert them to one currency",
        )


def _parse_cell(cell: object, decimal_separators: set[str]) -> float:
    if isinstance(cell, date):
        raise ValueError("is a date. Spreadsheets convert 1/4 to a date; enter =1/4 or 0.25")
    if isinstance(cell, Real | Decimal):
        return float(cell)
    return parse_number(str(cell), decimal_separators)


def _get_text_cells(column: CategoricalColumn) -> list[str]:
    return [] if column.is_numeric else list(filter(str.__instancecheck__, column.cells))
