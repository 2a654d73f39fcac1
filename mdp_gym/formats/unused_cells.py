"""Handle the parts of a table that are not outcomes: extra columns and footer rows."""

from collections.abc import Collection, Iterable

import numpy as np

from ..builders.column_schema import LABEL_ROLES, find_columns
from ..utils.argument_checks import ModelError
from .amount_detection import Content, detect_content
from .cell_parsing import is_number
from .sheet import Sheet, UnreadableCell

_NUMERIC_ROLES = ("probability", "count", "reward", "cost")
_MAX_FOOTER_ROWS = 100
_HINTS = {
    Content.AMOUNTS: "If it is the reward, select it with columns= (--column reward=NAME)",
    Content.FLAGS: "If it marks termination, select it with columns= (--column terminated=NAME)",
}


def find_measure_columns(sheet: Sheet, names: Iterable[str]) -> dict[str, int]:
    """Return the index of the column of each measure in `names`."""
    column_indices = {}
    for name in names:
        matches = find_columns(sheet.column_names, name)
        if len(matches) != 1:
            raise _make_name_error(sheet, "measures", name, len(matches))
        column_indices[name] = matches[0]
    return column_indices


def find_ignored_columns(sheet: Sheet, names: Iterable[str]) -> list[int]:
    """Return the indices of all columns that have one of `names`."""
    column_indices = []
    for name in [names] if isinstance(names, str) else names:
        if not (matches := find_columns(sheet.column_names, name)):
            raise _make_name_error(sheet, "ignore", name, 0)
        column_indices += matches
    return column_indices


def _make_name_error(sheet: Sheet, parameter: str, name: str, match_count: int) -> ModelError:
    return ModelError(
        f"{sheet.header_location}: each name in {parameter} must match one column, but {name!r} "
        f"matches {match_count} of {list(map(str, sheet.column_names))}"
    )


def list_unused_columns(sheet: Sheet, excluded_columns: Collection[int]) -> list[int]:
    """Return the indices of the columns that have no role and are not in `excluded_columns`."""
    known_columns = {*sheet.column_indices.values(), *sheet.id_columns, *excluded_columns}
    return [index for index in range(len(sheet.columns)) if index not in known_columns]


def check_unused_columns(sheet: Sheet, unused_columns: Iterable[int]) -> None:
    """Raise `ModelError` rather than silently drop a column of amounts or flags."""
    first_used_column = min(sheet.column_indices.values())
    descriptions = []
    names = []
    contents = []
    for index in unused_columns:
        name = sheet.column_names[index]
        if content := detect_content(name, sheet.columns[index], index < first_used_column):
            column = repr(name) if str(name).strip() else f"{index + 1}, which has no name,"
            descriptions.append(f"column {column} holds {content}")
            names.append(str(name))
            contents.append(content)
    if names:
        raise ModelError(
            f"{sheet.header_location}: {' and '.join(descriptions)}, which would not be read. "
            f"{_HINTS[contents[0]]}. Otherwise keep it with measures= (--measure), or skip it "
            f"with ignore={list(dict.fromkeys(names))} (--ignore)"
        )


def drop_footer_rows(sheet: Sheet) -> Sheet:
    """Drop trailing notes and totals.

    A trailing row that contains a state or action label of the table is kept, so that an
    incomplete outcome is reported.
    """
    label_roles = sheet.get_roles(*LABEL_ROLES)
    footer_start = len(sheet)
    min_footer_start = max(len(sheet) - _MAX_FOOTER_ROWS, 1)
    while footer_start > min_footer_start and _may_be_footer(sheet, footer_start - 1):
        footer_start -= 1
    if footer_start == len(sheet):
        return sheet
    labels = {
        cell
        for role in label_roles
        for cell in sheet[role].take(slice(footer_start)).factorize()[0]
    } - {""}
    for row in range(footer_start, len(sheet)):
        if any(sheet[role][row] in labels for role in label_roles):
            footer_start = row + 1
    return sheet.drop_rows(np.arange(len(sheet)) >= footer_start)


def _may_be_footer(sheet: Sheet, row: int) -> bool:
    """Return whether `row` has no numbers or at most one label, and so is not an outcome."""
    labels = [sheet[role][row] for role in sheet.get_roles(*LABEL_ROLES)]
    if any(isinstance(cell, UnreadableCell) for cell in labels):
        return False
    cells = [sheet[role][row] for role in sheet.get_roles(*_NUMERIC_ROLES)]
    has_number = any(isinstance(cell, UnreadableCell) or is_number(cell) for cell in cells)
    return not has_number or sum(cell not in ("", "-") for cell in labels) <= 1
