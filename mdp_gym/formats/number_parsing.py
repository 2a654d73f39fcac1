"""Parse numbers in common spreadsheet notations, such as 0.25, 0,25, 1/4, 25% and -1,000.50."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from ..utils.type_aliases import Floats

CURRENCY_SYMBOLS = "$\u20ac\u00a3"
# Maps Unicode dashes, spaces and apostrophes to ASCII, and deletes currency symbols.
_NORMALIZE_SYMBOLS = str.maketrans(
    "\u2212\u2013\u2014\u00a0\u202f\u2019", "---  '", CURRENCY_SYMBOLS
)
_FLOAT_LITERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_NON_LITERAL_CHARACTER = re.compile(r"[^-+.0-9eE]")
# In 1,500 or 1.500, the separator can be a thousands separator or a decimal separator.
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_NUMBER = re.compile(
    r"(?P<leading>[+-]?[1-9]\d{0,2})(?P<separator>[., '])"
    r"(?P<groups>\d{3}(?:(?P=separator)\d{3})*)(?P<fraction>(?!(?P=separator))[.,]\d+)?"
)


def find_decimal_separators(cells: Iterable[str]) -> set[str]:
    """Return the characters that `cells` use unambiguously as a decimal separator."""
    separators = set()
    for cell in cells:
        text = cell.translate(_NORMALIZE_SYMBOLS).strip(" %()")
        separator = text[max(text.rfind("."), text.rfind(",")) :][:1]
        if (
            separator in (".", ",")
            and text.count(separator) == 1
            and not _AMBIGUOUS_NUMBER.fullmatch(text)
        ):
            separators.add(separator)
    return separators


def parse_float_literals(cells: list[Any]) -> Floats | None:
    """Parse all `cells` in one call, or return None unless each is a finite float literal."""
    try:
        if _NON_LITERAL_CHARACTER.search("".join(cells)):
            return None
        values = np.array(cells, dtype=float)
    except TypeError, ValueError:
        return None
    return values if np.isfinite(values).all() else None


def parse_number(cell: str, decimal_separators: set[str]) -> float:
    """Parse one cell of a table that uses `decimal_separators`.

    Raises:
        ValueError: `cell` is invalid. The message is a predicate such as "divides by zero", to
            which the caller prepends the subject.
    """
    if _FLOAT_LITERAL.fullmatch(cell) and decimal_separators == {"."}:
        value = float(cell)
    else:
        value = _parse_formatted_number(cell, decimal_separators)
    if not math.isfinite(value):
        raise ValueError("is too large for float64")
    return value


def _parse_formatted_number(cell: str, decimal_separators: set[str]) -> float:
    text = cell.translate(_NORMALIZE_SYMBOLS).strip()
    if text == "-":  # accounting notation for zero
        return 0.0
    if text.startswith("(") and text.endswith(")"):  # accounting notation for a negative number
        text = "-" + text[1:-1].strip()
    if text.endswith("%"):
        numerator = text[:-1]
        denominator = "100"
    elif "/" in text:
        numerator, denominator = text.split("/", 1)
    else:
        return float(_to_float_literal(text, decimal_separators))
    numerator = _to_float_literal(numerator, decimal_separators)
    denominator = _to_float_literal(denominator, decimal_separators)
    value = float(numerator)
    if not value or not math.isfinite(value):
        return value
    if not 0 < abs(float(denominator)) < math.inf:
        raise ValueError("divides by zero")
    # Decimal division makes 33.3% the same float as 0.333.
    return float(Decimal(numerator) / Decimal(denominator))


def _to_float_literal(text: str, decimal_separators: set[str]) -> str:
    """Remove thousands separators, and replace a decimal comma with a point."""
    text = text.strip()
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        if len(decimal_separators) != 1:
            raise ValueError(
                "is ambiguous: the separator could mark thousands or decimals. Remove it, or add a "
                "fourth decimal digit"
            )
        separator = text[-4]
        if separator not in decimal_separators:
            text = text.replace(separator, "")
    elif match := _GROUPED_NUMBER.fullmatch(text):
        digits = match["groups"].replace(match["separator"], "")
        text = match["leading"] + digits + (match["fraction"] or "")
    text = text.replace(",", ".")
    if not _FLOAT_LITERAL.fullmatch(text):
        raise ValueError("is not a number such as -2, 0.25, 1/4 or 25%")
    return text
