"""Interpret a sheet as a transition table, and build its model."""

import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from ..builders import column_schema
from ..builders.column_schema import ColumnSchema, ColumnSelection, normalize_column_name
from ..builders.labelled_rows import (
    LabelledRows,
    LabelledStart,
    as_start_mapping,
    from_labelled_rows,
    list_terminal_labels,
)
from ..model import Model
from ..utils.argument_checks import SUM_TOLERANCE, ModelError
from ..utils.type_aliases import Floats, Indices
from ..validation import NoActionError, ProbabilitySumError, RowError, parse_measure_names
from . import cell_parsing, typo_detection, unused_cells
from .counts import normalize_counts
from .label_parsing import LabelColumns, find_state_label, parse_labels
from .sheet import Sheet

_TRANSITION_SCHEMA = ColumnSchema(
    patterns={
        "state": column_schema.STATE_PATTERN,
        "action": column_schema.ACTION_PATTERN,
        "next_state": column_schema.NEXT_STATE_PATTERN,
        "probability": column_schema.PROBABILITY_PATTERN,
        "count": column_schema.COUNT_PATTERN,
        "reward": column_schema.REWARD_PATTERN,
        "cost": column_schema.COST_PATTERN,
        "terminated": column_schema.TERMINATED_PATTERN,
    },
    optional=("action", "reward", "terminated"),
    numeric=("probability", "count", "reward", "cost"),
    nullable=("terminated",),
    substitutes={"count": "probability", "cost": "reward"},
    dependencies={"action": "reward"},
    allows_fields=True,
)
_MINUS = "[-\u2212\u2013\u2014]"
_LEADING_MINUS = re.compile(rf"\s*(?:{_MINUS}|\({_MINUS}\))")
# A remark about the sign, as in "cost (negative)" or "cost (-)". A hyphen is not one.
_SIGN_REMARK = re.compile(rf"(?<![^\W_]){_MINUS}|neg|minus|<\s*=?\s*0", re.IGNORECASE)


class TableOptions(NamedTuple):
    """The keyword arguments that the table readers share. See `read_csv`."""

    start: LabelledStart = None
    ends: Iterable[Hashable] = ()
    discount: float = 1.0
    measures: Iterable[str] = ()
    ignore: Iterable[str] = ()
    columns: ColumnSelection | None = None

    @property
    def schema(self) -> ColumnSchema:
        """The schema of a transition table, with the roles that `columns` assigns."""
        return _TRANSITION_SCHEMA.select_columns(self.columns)


class ParsedTable(NamedTuple):
    """The result of `parse_file_sheet`.

    Attributes:
        model: The model.
        dropped_row_numbers: The rows with nonzero probability and reward that were dropped because
            their source state is terminal.
    """

    model: Model
    dropped_row_numbers: list[int]


def parse_file_sheet(sheet: Sheet, options: TableOptions) -> ParsedTable:
    """Build a model from the sheet of a file. Labels in `options` may be given as text."""
    sheet, outcomes = _parse_sheet(sheet, options)
    labels = LabelColumns(outcomes.state, outcomes.action, outcomes.next_state)

    def resolve_label(description: str, value: object) -> Hashable:
        label = find_state_label(value, labels)
        if label is None:
            message = f"the {description} {value!r} does not occur in the file"
            raise ModelError(f"{sheet.source}: {message}")
        return label

    raw_start = as_start_mapping(labels.state[0] if options.start is None else options.start)
    start = {
        resolve_label("start state", label): probability for label, probability in raw_start.items()
    }
    raw_ends = [options.ends] if isinstance(options.ends, str) else options.ends
    ends = [
        resolve_label("terminal state", label)
        for label in list_terminal_labels(raw_ends, labels.state)
    ]
    model = _build_model(
        sheet,
        outcomes,
        options._replace(start=start, ends=ends),
        has_explicit_start=options.start is not None,
    )
    if labels.state.is_numeric:
        is_dropped = np.isin(labels.state.to_array(), np.array(ends))
    else:
        is_dropped = labels.state.match_predicate(set(ends).__contains__)
    rows = [row for row in np.flatnonzero(is_dropped) if outcomes.prob[row] * outcomes.reward[row]]
    return ParsedTable(model, sheet.row_numbers[rows].tolist())


def parse_object_sheet(sheet: Sheet, options: TableOptions) -> Model:
    """Build a model from the sheet of an in-memory table. Labels in `options` are used as given."""
    sheet, outcomes = _parse_sheet(sheet, options)
    return _build_model(sheet, outcomes, options, has_explicit_start=True)


def build_checked_model(
    outcomes: LabelledRows, options: TableOptions, has_explicit_start: bool = True
) -> Model:
    """Build the model of `outcomes`, and report labels that are probably misspelled."""
    try:
        model = from_labelled_rows(outcomes, options.start, options.ends, options.discount)
    except (NoActionError, ProbabilitySumError) as error:
        error.hint = typo_detection.diagnose_spelling(outcomes, error) or error.hint
        raise
    typo_detection.check_state_spelling(model, has_explicit_start)
    return model


def _parse_sheet(sheet: Sheet, options: TableOptions) -> tuple[Sheet, LabelledRows]:
    """Return the sheet with its roles resolved and only its outcome rows, and those rows parsed."""
    schema = options.schema
    measure_names = parse_measure_names(options.measures)
    measure_columns = unused_cells.find_measure_columns(sheet, measure_names)
    ignored_columns = unused_cells.find_ignored_columns(sheet, options.ignore)
    excluded_columns = [*measure_columns.values(), *ignored_columns]
    sheet = unused_cells.drop_footer_rows(sheet.resolve_columns(schema, excluded_columns))
    sheet.check_well_formed()
    for role in sheet.column_indices:
        if role not in schema.nullable and (is_empty := sheet[role].match_value("")).any():
            message = f"the {role} is empty; this column requires a value in every row"
            raise sheet.make_row_error(is_empty.argmax(), message)
    for name, column_index in measure_columns.items():
        sheet.check_readable(column_index, f"measure {name!r}")
    unused_columns = unused_cells.list_unused_columns(sheet, excluded_columns)
    unused_cells.check_unused_columns(sheet, unused_columns)
    return sheet, _parse_outcomes(sheet, schema, measure_columns, unused_columns)


def _parse_outcomes(
    sheet: Sheet, schema: ColumnSchema, measure_columns: dict[str, int], unused_columns: list[int]
) -> LabelledRows:
    labels = parse_labels(sheet)
    amount_columns = {
        role: sheet.column_indices[role] for role in sheet.get_roles("count", "reward", "cost")
    }
    separators = cell_parsing.detect_decimal_separators(
        sheet, [*amount_columns.values(), *measure_columns.values()]
    )
    amounts = {
        role: cell_parsing.parse_numeric_column(sheet, index, role, separators)
        for role, index in amount_columns.items()
    }
    if "count" in amounts:
        probabilities = normalize_counts(sheet, labels, amounts["count"], unused_columns)
    else:
        probabilities = cell_parsing.parse_probabilities(sheet, separators)
    reward = np.zeros(len(sheet))
    for role in sheet.get_roles("reward", "cost"):
        # Unary minus would turn a cost of 0 into -0.0.
        reward = 0.0 - amounts[role] if _is_negated(sheet, schema, role) else amounts[role]
    terminated = cell_parsing.parse_terminated_flags(sheet)
    measures = {
        name: cell_parsing.parse_numeric_column(sheet, index, f"measure {name!r}", separators)
        for name, index in measure_columns.items()
    }
    return LabelledRows(*labels, probabilities, reward, terminated, measures)


def _is_negated(sheet: Sheet, schema: ColumnSchema, role: str) -> bool:
    """Return whether the column with `role`, "reward" or "cost", holds the negated reward."""
    name = str(sheet.get_column_name(role))
    is_cost_name = bool(re.fullmatch(column_schema.COST_PATTERN, normalize_column_name(name)))
    if role in schema.selected:
        return role == "cost" or (is_cost_name and not _SIGN_REMARK.search(name))
    leading_minus = _LEADING_MINUS.match(name)
    if is_cost_name and _SIGN_REMARK.search(name, leading_minus.end() if leading_minus else 0):
        raise ModelError(
            f"{sheet.header_location}: the sign of column {name!r} is ambiguous. With columns= "
            "(--column), give it the role 'reward' if larger values are better, or else 'cost'"
        )
    return is_cost_name != bool(leading_minus)


def _build_model(
    sheet: Sheet, outcomes: LabelledRows, options: TableOptions, has_explicit_start: bool
) -> Model:
    """Build the model, adding the source location to any `RowError`."""
    try:
        if "count" not in sheet.column_indices:
            return build_checked_model(outcomes, options, has_explicit_start)
        # An action with no observations is unavailable.
        observed_outcomes = outcomes.take(np.flatnonzero(outcomes.prob))
        typo_detection.check_action_spelling(observed_outcomes)
        model = build_checked_model(observed_outcomes, options, has_explicit_start)
        start_states = np.flatnonzero(model.start).tolist() if has_explicit_start else []
        typo_detection.check_source_spelling(outcomes, (model.states[i] for i in start_states))
        return model
    except RowError as error:
        rows = _find_error_rows(outcomes, error)
        error.location = sheet.format_location(rows[0] if len(rows) else 0)
        if isinstance(error, ProbabilitySumError):
            error.hint = _diagnose_sum(sheet, rows, outcomes.prob[rows]) or error.hint
        raise


def _find_error_rows(outcomes: LabelledRows, error: RowError) -> Indices:
    """Return the rows of the state and action in `error`, or else those that enter the state."""
    is_match = outcomes.state.match_value(error.state)
    if error.action is not None:
        is_match &= outcomes.action.match_value(error.action)
    elif not is_match.any():
        is_match = outcomes.next_state.match_value(error.state)
    return np.flatnonzero(is_match)


def _diagnose_sum(sheet: Sheet, rows: Indices, probabilities: Floats) -> str | None:
    """Return a likely reason why the `probabilities` of `rows` do not sum to 1, or None."""
    if _is_explained_by_rounding(probabilities):
        return (
            "they appear to be rounded, like 0.333. Use fractions such as 1/3, or at least seven "
            "digits"
        )
    for index, column in enumerate(sheet.columns):
        _, codes = column.take(rows).factorize()
        group_sums = np.bincount(codes, probabilities)
        is_partition = len(group_sums) > 1 and (abs(group_sums - 1) <= SUM_TOLERANCE).all()
        if is_partition and index not in sheet.column_indices.values():
            return (
                f"they sum to 1 for each value of the unused column {sheet.column_names[index]!r}. "
                "Make it the action or a field of the state with columns= (--column), or keep "
                "only one of its values"
            )
    if not sheet.get_roles("action") and probabilities.sum() > 1:
        return "the table has no action column, so it was read as a Markov chain"
    return None


def _is_explained_by_rounding(probabilities: Floats) -> bool:
    """Return whether the sum is within the rounding error of the decimal digits in use."""
    for digits in range(2, 7):
        if np.allclose(probabilities, probabilities.round(digits), rtol=0, atol=1e-12):
            max_error = len(probabilities) * 0.501 * 10.0**-digits
            return bool(abs(probabilities.sum() - 1) <= max_error)
    return False
