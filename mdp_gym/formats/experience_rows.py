"""Read logged transitions from tuples, records or named columns."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, repeat
from typing import Any

from ..builders import column_schema
from ..builders.column_schema import ColumnSchema
from ..builders.named_columns import (
    NamedColumns,
    extract_columns,
    extract_record_columns,
    get_record_fields,
    to_cell_list,
)
from ..utils.argument_checks import ModelError
from . import unused_cells
from .dataframes import build_sheet

LOG_ROLES = ("state", "action", "reward", "next_state", "terminated")

# The cells of `LOG_ROLES` and of the measures; whether the step was truncated; the episode's id.
type LoggedRow = tuple[Any, Any, Any]

_OBSERVATION_PATTERN = r"(o|ob|obs|observation)"
_SCHEMA = ColumnSchema(
    patterns={
        "state": rf"({column_schema.STATE_PATTERN}|{_OBSERVATION_PATTERN})s?",
        "action": rf"({column_schema.ACTION_PATTERN})s?",
        "reward": column_schema.REWARD_PATTERN,
        "next_state": (
            rf"({column_schema.NEXT_STATE_PATTERN}|(next|new){_OBSERVATION_PATTERN}|"
            rf"{_OBSERVATION_PATTERN}('|2|next))s?"
        ),
        "terminated": rf"({column_schema.TERMINATED_PATTERN}|terminal|termination)s?",
        "truncated": r"(is)?(truncated|truncation|timeout)s?",
        "episode": r"(episode|trajectory)(id|index|number)?s?",
    },
    optional=("truncated", "episode"),
)
# Columns that a log commonly has, and on which its model does not depend.
_IRRELEVANT_COLUMNS = ColumnSchema(
    patterns={"unread": r"(t|step|timestep|info|(action|behaviou?r|log)prob(ability)?)s?"},
    optional=("unread",),
)


def iterate_logged_rows(
    transitions: Any,
    measure_names: tuple[str, ...],
    columns: Mapping[str, str] | None,
    ignore: Iterable[str],
) -> Iterator[LoggedRow]:
    """Return the rows of `transitions`. Positional rows are not held in memory."""
    schema = _SCHEMA.select_columns(columns)
    if dataclasses.is_dataclass(transitions) or hasattr(transitions, "_fields"):  # of columns
        names = get_record_fields(transitions) or ()
        transitions = {name: getattr(transitions, name) for name in names}
    table = extract_columns(transitions)
    if table is None:
        if isinstance(transitions, str) or not isinstance(transitions, Iterable):
            raise ModelError(f"transitions must be rows or named columns, got {transitions!r}")
        rows = iter(transitions)
        first_rows = list(islice(rows, 1))
        fields = get_record_fields(first_rows[0]) if first_rows else None
        is_tuple = fields is not None and isinstance(first_rows[0], tuple)
        roles = [*LOG_ROLES, *measure_names]
        if fields is None or (is_tuple and schema.matches_order(fields, roles)):
            return zip(chain(first_rows, rows), repeat(False), repeat(None), strict=False)
        table = extract_record_columns([*first_rows, *rows])
    return _iterate_table_rows(table, schema, measure_names, ignore)


def _iterate_table_rows(
    table: NamedColumns, schema: ColumnSchema, measure_names: tuple[str, ...], ignore: Iterable[str]
) -> Iterator[LoggedRow]:
    role_columns, measure_columns = _resolve_columns(table, schema, measure_names, ignore)
    cells = {role: to_cell_list(table.columns[index]) for role, index in role_columns.items()}
    for role in ("state", "action"):
        for row, cell in enumerate(cells[role]):
            if cell is None:
                raise ModelError(
                    f"{table.source}, row {table.row_labels[row]}: the {role} is empty"
                )
    measures = [to_cell_list(table.columns[index]) for index in measure_columns.values()]
    rows = zip(*(cells[role] for role in LOG_ROLES), *measures, strict=True)
    truncated = cells.get("truncated", repeat(False))
    return zip(rows, truncated, cells.get("episode", repeat(None)), strict=False)


def _resolve_columns(
    table: NamedColumns, schema: ColumnSchema, measure_names: tuple[str, ...], ignore: Iterable[str]
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the column of each role and of each measure, after checking the other columns."""
    sheet = build_sheet(table, schema)
    measure_columns = unused_cells.find_measure_columns(sheet, measure_names)
    excluded = [*measure_columns.values(), *unused_cells.find_ignored_columns(sheet, ignore)]
    role_columns = schema.resolve_roles(table.names, table.source, excluded)
    excluded += _IRRELEVANT_COLUMNS.match_columns(table.names)["unread"]
    sheet = dataclasses.replace(sheet, column_indices=role_columns)
    unused_cells.check_unused_columns(sheet, unused_cells.list_unused_columns(sheet, excluded))
    return role_columns, measure_columns
