"""Decide from its cells whether a column holds amounts, flags, row ids or text."""

import datetime
import re
import unicodedata
from decimal import Decimal
from enum import StrEnum
from numbers import Real

import numpy as np

from ..builders.categorical_column import CategoricalColumn
from .cell_parsing import BOOLEAN_SPELLINGS, is_number
from .sheet import UnreadableCell

# Number of distinct cells that are examined.
_SAMPLE_SIZE = 1000
_MAX_AMOUNT_LENGTH = 100
# Fewer consecutive integers than this can be a coincidence.
_MIN_COUNTER_LENGTH = 3
_MAX_COUNTER_DIGITS = 16

# These names exempt a column. No name causes an error, so an omission here is never silent.
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|no|nr|code|key|ref)|id .*|#|idx|index|index level \d+|level \d+|"
    r"(row|line|record)( (number|num|index|#))?"
)
_NOTE_NAME = re.compile(
    r"(.* )?(note|comment|remark|description|source|ref|reference|name|label)s?"
)
_MISSING_NAME = re.compile(r"|unnamed( \d+)+")

# These patterns apply after `_normalize_text`. A digit may be in any script.
_NUMBER = r"\d(?:[\d.,'\u2019\s]*\d)?"
_CURRENCY = r"(?:[A-Z]{0,2}\$|(?<![A-Za-z])[A-Z]{3}(?![A-Za-z]))"
_PRICE = re.compile(rf"[-(]?(?:{_CURRENCY} ?-?{_NUMBER}|{_NUMBER} ?{_CURRENCY})\)?")
# A number with any unit after it, or with one word before it and a short unit.
_QUANTITY = re.compile(rf"\W*\d.*|[^\d\s]+\s?[^\w\s]*\s?{_NUMBER}\S*(?:\s+\S+){{0,3}}")
# Starts with a date, or is a code such as A17, REF-12, 3f2a9c, 2nd or v1.2.3.
_DATE_OR_CODE = re.compile(
    r"\d{1,4}([-/])\w{1,3}\1\d{1,4}\b.*|\d{1,2}\.\d{1,2}\.(\d\d){1,2}\b.*|\d{4}-\d\d-\d\dT.*|"
    r"\d{1,2}\.? \w{3,}\.? (19|20)\d\d|\w+\.? \d{1,2}, \d{4}|"
    r"(19|20)\d\d-(0\d|1[0-2]|[QW]\d+)|"
    r"[A-Za-z]\d+|[A-Za-z]+([-_#]\d+|0\d+)|[A-Za-z]\d+(\.\d+){2,}|\d+(st|nd|rd|th)\b.*|"
    r"(?=.*\d[a-fA-F]+\d)[\da-fA-F-]{6,}|0x[\da-fA-F]+|\S+(://|@)\S+\.\S+"
)


class Content(StrEnum):
    """The content of a column that can affect the solution."""

    AMOUNTS = "amounts"
    FLAGS = "true and false values"


def detect_content(name: object, column: CategoricalColumn, is_leftmost: bool) -> Content | None:
    """Classify a column, or return None if it is empty or holds text or row ids.

    Args:
        name: The header cell.
        column: The cells.
        is_leftmost: Whether the column precedes all columns that are read, as row numbers do.
    """
    cells = _sample_cells(column)
    words = _split_words(name)
    if not cells:
        return None
    is_id_name = _ID_NAME.fullmatch(words) or (is_leftmost and _MISSING_NAME.fullmatch(words))
    if is_id_name and all(map(_may_be_id, cells)):
        return None
    if _NOTE_NAME.fullmatch(words):
        return Content.AMOUNTS if all(map(_is_bare_number, cells)) else None
    if _contains_flags(column):
        return Content.FLAGS
    if _contains_amounts(cells) and not _is_row_counter(column, is_leftmost):
        return Content.AMOUNTS
    return None


def is_annotation_name(name: object) -> bool:
    """Return whether the header cell `name` denotes a note, or is missing."""
    words = _split_words(name)
    return bool(_NOTE_NAME.fullmatch(words) or _MISSING_NAME.fullmatch(words))


def _split_words(name: object) -> str:
    """Return the lowercase words of `name`, separated by single spaces."""
    split_camel_case = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return " ".join(re.findall(r"[^\W_]+|[#%$\u20ac\u00a3\u00a5]", split_camel_case.lower()))


def _sample_cells(column: CategoricalColumn) -> list[object]:
    """Return evenly spaced nonempty cells."""
    cells = column.cells[:: len(column.cells) // _SAMPLE_SIZE + 1]
    if isinstance(cells, np.ndarray):
        return list(cells.tolist())
    return [cell for cell in cells if cell != ""]


def _contains_flags(column: CategoricalColumn) -> bool:
    """Return whether the cells are booleans other than 0 and 1, and both values occur."""
    if column.is_numeric:
        values = column.to_array()
        return values.dtype == bool and bool(values.any()) and not values.all()
    cells = column.cells[:_SAMPLE_SIZE]
    flags = {BOOLEAN_SPELLINGS.get(str(cell).lower()) for cell in cells}
    return flags == {False, True} and not any(map(_is_bare_number, cells))


def _is_bare_number(cell: object) -> bool:
    if isinstance(cell, str):
        return is_number(cell) and any(map(str.isdigit, cell))
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)


def _may_be_id(cell: object) -> bool:
    """Return whether `cell` is a nonnegative integer, or text other than a number."""
    return not _is_bare_number(cell) or bool(re.fullmatch(r"\d+([.,]00?)?", str(cell)))


def _contains_amounts(cells: list[object]) -> bool:
    """Return whether a cell is a number or a price, or quantities are as frequent as phrases.

    A single word, such as "none" or "free", can stand for an amount, so it is not a phrase.
    """
    quantity_count = phrase_count = 0
    for cell in cells:
        if _is_amount_value(cell):
            return True
        if not isinstance(cell, str):
            continue
        text = _normalize_text(cell[:_MAX_AMOUNT_LENGTH])
        if _DATE_OR_CODE.fullmatch(text):
            continue
        if _PRICE.fullmatch(text):
            return True
        if _QUANTITY.fullmatch(text) or _PRICE.search(text):
            quantity_count += 1
        elif " " in text:
            phrase_count += 1
    return quantity_count >= max(phrase_count, 1)


def _is_amount_value(cell: object) -> bool:
    """Return whether `cell` is a number, a duration or a vector, or is unreadable but may be."""
    if isinstance(cell, UnreadableCell):
        return cell.may_be_number
    if isinstance(cell, tuple):
        return any(map(_is_bare_number, cell))
    return _is_bare_number(cell) or isinstance(cell, datetime.timedelta | datetime.time)


def _normalize_text(text: str) -> str:
    """Apply NFKC, collapse whitespace, and replace every currency symbol with $."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    return "".join("$" if unicodedata.category(symbol) == "Sc" else symbol for symbol in text)


def _is_row_counter(column: CategoricalColumn, is_leftmost: bool) -> bool:
    """Return whether the cells number the rows: 1, 2, 3 on the left, or "row 1", "row 2", ..."""
    if len(column) < _MIN_COUNTER_LENGTH or len(column.cells) < len(column):
        return False
    if column.is_numeric:
        prefix = ""
        numbers = column.to_array()
    else:
        texts = list(map(str, column.cells))
        prefix = texts[0].rstrip("0123456789")
        digits = [text.removeprefix(prefix) for text in texts]
        if not all(text.isdecimal() and len(text) < _MAX_COUNTER_DIGITS for text in digits):
            return False
        numbers = np.array(digits, dtype=np.int64)
    if not (np.diff(np.sort(numbers.astype(float))) == 1).all():
        return False
    if not prefix:
        return is_leftmost and numbers.min() in (0, 1)
    is_currency_code = re.fullmatch(r"[A-Z]{3}\s?", prefix)
    return bool(re.fullmatch(r"[^\W\d]+\.? ?#?|#", prefix)) and not is_currency_code
