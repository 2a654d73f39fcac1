"""`Sheet`, the common representation of tabular input."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..builders.categorical_column import CategoricalColumn
from ..builders.column_schema import ColumnSchema, get_base_role
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Mask


class UnreadableCell(NamedTuple):
    """A cell without a usable value. It causes an error only if its column is read.

    Attributes:
        reason: A predicate for the error message, such as "is the error #DIV/0!".
        may_be_number: Whether the value, if it could be read, might be a number.
    """

    reason: str
    may_be_number: bool = True


@dataclass(frozen=True)
class Sheet:
    """A table of named columns from a file, a DataFrame or dictionaries.

    After `resolve_columns`, `sheet[role]` is the column with that role.

    Attributes:
        source: Description of the input in error messages, such as its path.
        row_noun: The word for a row in error messages: "line" or "row".
        header_location: Location of the header in error messages.
        column_names: The header cells.
        columns: One column per header cell. An empty cell is "".
        row_numbers: The number of each row in the input: an array, or a DataFrame's index.
        assume_decimal_point: Whether "." is the decimal separator if no number contains a comma.
        has_typed_labels: Whether labels keep their types. Otherwise they are integers or text.
        id_columns: The indices of the columns that are known to hold row ids.
        malformed_rows: The description of each malformed row, by row number.
        column_indices: The index of the column with each role.
    """

    source: str
    row_noun: str
    header_location: str
    column_names: Sequence[object]
    columns: list[CategoricalColumn]
    row_numbers: Any
    assume_decimal_point: bool = True
    has_typed_labels: bool = False
    id_columns: tuple[int, ...] = ()
    malformed_rows: Mapping[int, str] = field(default_factory=dict)
    column_indices: Mapping[str, int] = field(default_factory=dict)

    def __getitem__(self, role: str) -> CategoricalColumn:
        return self.columns[self.column_indices[role]]

    def __len__(self) -> int:
        return len(self.row_numbers)

    def get_column_name(self, role: str) -> object:
        """Return the header cell of the column with `role`."""
        return self.column_names[self.column_indices[role]]

    def get_roles(self, *base_roles: str) -> list[str]:
        """Return those of `base_roles` that are present, or the roles of their fields."""
        return [role for role in self.column_indices if get_base_role(role) in base_roles]

    def resolve_columns(
        self, schema: ColumnSchema, excluded_columns: Collection[int] = ()
    ) -> Sheet:
        """Return a copy with `column_indices` set, and without blank rows and comments.

        A column in `excluded_columns` is used only for a required role that no other matches.
        """
        indices = schema.resolve_roles(self.column_names, self.header_location, excluded_columns)
        sheet = replace(self, column_indices=indices)
        filled_roles = [role for role in indices if role not in schema.nullable]
        sheet = sheet.drop_rows(sheet._find_blank_rows(filled_roles))
        if not len(sheet):
            raise ModelError(f"{self.header_location}: there are no rows below the header")
        return sheet

    def drop_rows(self, is_dropped: Mask) -> Sheet:
        """Return the sheet without the rows in the mask `is_dropped`."""
        if not is_dropped.any():
            return self
        rows = np.flatnonzero(~is_dropped)
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def check_well_formed(self) -> None:
        """Raise `ModelError` for a malformed row, or an unreadable cell in a column with a role."""
        if self.malformed_rows:
            is_malformed = np.isin(self.row_numbers, list(self.malformed_rows))
            if is_malformed.any():
                row = is_malformed.argmax()
                raise self.make_row_error(row, self.malformed_rows[self.row_numbers[row]])
        for role, column_index in self.column_indices.items():
            self.check_readable(column_index, role)

    def check_readable(self, column_index: int, description: str) -> None:
        """Raise `ModelError` if a column has an unreadable cell. `description` names the column."""
        column = self.columns[column_index]
        if not column.is_numeric and UnreadableCell in set(map(type, column.cells)):
            row = int(column.match_predicate(UnreadableCell.__instancecheck__).argmax())
            raise self.make_row_error(row, f"the {description} {column[row].reason}")

    def format_location(self, row: int | np.integer) -> str:
        """Return the location in the input of the row with index `row`."""
        return f"{self.source}, {self.row_noun} {self.row_numbers[row]}"

    def make_row_error(self, row: int | np.integer, message: str) -> ModelError:
        """Return a `ModelError` that prefixes `message` with the location of `row`."""
        return ModelError(f"{self.format_location(row)}: {message}")

    def _find_blank_rows(self, roles: list[str]) -> Mask:
        """Return the mask of the rows that are empty in the columns `roles`, or are comments.

        A comment has a single nonempty cell, which starts with "#".
        """
        columns = [self[role] for role in roles]
        if any(column.is_numeric for column in columns):
            return np.zeros(len(self), dtype=bool)
        is_filled = [~column.match_value("") for column in columns]
        filled_counts = np.sum(is_filled, axis=0, dtype=np.uint8)
        is_blank: Mask = filled_counts == 0
        for row in np.flatnonzero(filled_counts == 1).tolist():
            is_blank[row] = any(str(column[row]).startswith("#") for column in columns)
        return is_blank
