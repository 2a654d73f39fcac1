"""Convert the cells of a sheet to state and action labels, and look up labels given as text."""

import re
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain, product
from numbers import Real
from typing import NamedTuple

import numpy as np

from ..builders.categorical_column import CategoricalColumn
from ..builders.column_schema import get_base_role
from ..product_labels import ProductLabels
from .sheet import Sheet

# An integer, optionally written with zero decimals, as in 2.0 or 2,00.
_INTEGER = re.compile(r"([+-]?\d{1,100})([.,]00?)?", re.ASCII)
# As R and `numpy.savetxt` write integers: 1e+05, 1.200000e+01. A larger exponent is excluded,
# because a spreadsheet rounds long ids to that form.
_SCIENTIFIC_NUMBER = re.compile(r"[+-]?\d(\.\d{1,30})?[eE]\+(0\d|10)", re.ASCII)
# From this magnitude on, a float64 does not identify one integer.
MIN_INEXACT_INTEGER = 2**53
# The label of the only action of a Markov chain.
_CHAIN_ACTION = 0


class LabelColumns(NamedTuple):
    """The labels of each row of a sheet."""

    state: CategoricalColumn
    action: CategoricalColumn
    next_state: CategoricalColumn


def parse_labels(sheet: Sheet) -> LabelColumns:
    """Parse the label columns. The fields of a label that spans several form a named tuple."""
    parse_roles = _parse_object_labels if sheet.has_typed_labels else _parse_text_labels
    state_roles = sheet.get_roles("state")
    field_pairs = [parse_roles(sheet, role, f"next_{role}") for role in state_roles]
    state, next_state = (
        _combine_fields(state_roles, fields) for fields in zip(*field_pairs, strict=True)
    )
    if action_roles := sheet.get_roles("action"):
        action_fields = [parse_roles(sheet, role)[0] for role in action_roles]
        action = _combine_fields(action_roles, action_fields)
    else:
        action = CategoricalColumn(np.full(len(sheet), _CHAIN_ACTION))
    return LabelColumns(state, action, next_state)


def find_state_label(value: object, labels: LabelColumns) -> Hashable | None:
    """Return the state that `value` equals or spells, or None. "3, new" spells (3, "new")."""
    columns = labels.next_state, labels.state
    example = labels.state[0]
    candidates = _iterate_candidates(value)
    if isinstance(example, tuple):
        candidates = chain(candidates, _iterate_tuple_candidates(value, len(example)))
    for label in candidates:
        for column in columns:
            if (isinstance(label, Real) or not column.is_numeric) and label in column:
                return label
    return None


def _iterate_candidates(value: object) -> Iterator[Hashable]:
    if isinstance(value, Hashable):
        yield value
    text = str(value)
    yield text
    if (integer := _parse_integer(text)) is not None:
        yield integer
    with suppress(ValueError):
        yield float(text)
    yield from (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))


def _iterate_tuple_candidates(value: object, field_count: int) -> Iterator[Hashable]:
    if isinstance(value, str):
        value = [part.strip().strip("'\"") for part in value.strip("()").rstrip(",").split(",")]
    if isinstance(value, list | tuple) and len(value) == field_count:
        yield from product(*(dict.fromkeys(_iterate_candidates(part)) for part in value))


def _combine_fields(roles: list[str], fields: Sequence[CategoricalColumn]) -> CategoricalColumn:
    if roles[0] == get_base_role(roles[0]):
        return fields[0]
    field_names = [role.partition(".")[2] for role in roles]
    type_name = "Action" if get_base_role(roles[0]) == "action" else "State"
    make_label = ProductLabels(dict.fromkeys(field_names, ()), type_name).make_label
    return CategoricalColumn.from_fields(fields).map_cells(make_label)


def _parse_text_labels(sheet: Sheet, *roles: str) -> list[CategoricalColumn]:
    """Return the columns `roles` of a file as integers if all cells are, and otherwise as text."""
    if all(sheet[role].is_numeric for role in roles):
        return [sheet[role] for role in roles]
    for role in roles:
        _check_integer_precision(sheet, role)
    columns = {role: sheet[role].map_cells(str) for role in roles}
    integers: dict[str, int] = {}
    for cell in chain.from_iterable(column.cells for column in columns.values()):
        if (integer := _parse_integer(cell)) is None:
            return list(columns.values())
        integers[cell] = integer
    _check_zero_padding(sheet, columns, integers)
    if max(map(abs, integers.values())) > np.iinfo(np.int64).max:
        return [column.map_cells(integers.__getitem__) for column in columns.values()]
    return [
        CategoricalColumn(np.array([integers[cell] for cell in column.cells])[column.codes])
        for column in columns.values()
    ]


def _parse_integer(text: str) -> int | None:
    """Return the integer that `text` spells, or None."""
    if match := _INTEGER.fullmatch(text):
        return int(match[1])
    if not _SCIENTIFIC_NUMBER.fullmatch(text):
        return None
    value = Fraction(text)
    return value.numerator if value.is_integer() else None


def _check_integer_precision(sheet: Sheet, role: str) -> None:
    """Reject an id that a workbook stores as a number, if that has rounded it."""
    column = sheet[role]
    if column.is_numeric or float not in set(map(type, column.cells)):
        return
    is_rounded = column.match_predicate(
        lambda cell: type(cell) is float and abs(cell) >= MIN_INEXACT_INTEGER
    )
    if is_rounded.any():
        row = int(is_rounded.argmax())
        raise sheet.make_row_error(
            row,
            f"the {role} {column[row]!r} has more digits than a workbook keeps in a number; "
            "enter such labels as text",
        )


def _check_zero_padding(
    sheet: Sheet, columns: dict[str, CategoricalColumn], integers: dict[str, int]
) -> None:
    """Reject spellings such as 01 and 1 in one table: they may or may not be the same label."""
    role_by_cell = {cell: role for role, column in columns.items() for cell in column.cells}
    padded_spellings: dict[int, str] = {}
    for cell, role in role_by_cell.items():
        if cell[0] != "0" or not cell[1:2].isdigit():
            continue
        value = integers[cell]
        if str(value) in role_by_cell or padded_spellings.setdefault(value, cell) != cell:
            raise sheet.make_row_error(
                columns[role].match_value(cell).argmax(),
                f"the {role} {cell!r} also occurs with different zero padding; use one spelling",
            )


def _parse_object_labels(sheet: Sheet, *roles: str) -> list[CategoricalColumn]:
    """Return the columns `roles` of a table with typed cells, with numeric labels unified.

    pandas reads an entire column as text if one cell is not a number. A string that spells a
    numeric label in these columns is therefore converted to that number.
    """
    columns = [sheet[role] for role in roles]
    cell_types: set[type] = set()
    for column in columns:
        cell_types |= {type(column[0])} if column.is_numeric else set(map(type, column.cells))
    if len(cell_types) == 1 or not cell_types <= {int, float, str}:
        return columns
    numbers = {
        cell for column in columns for cell in column.factorize()[0] if type(cell) is not str
    }
    canonical_labels: dict[Hashable, Hashable] = {}
    for number in numbers:
        label = int(number) if number % 1 == 0 else number
        canonical_labels[number] = label
        canonical_labels[str(number)] = label
        canonical_labels[str(label)] = label
    return [column.map_cells(lambda cell: canonical_labels.get(cell, cell)) for column in columns]
