"""Build a model from a table with one row per outcome: a file, a DataFrame or Python objects."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np

from ..builders.categorical_column import CategoricalColumn
from ..builders.column_schema import ColumnSelection
from ..builders.labelled_rows import MAX_PYTHON_OUTCOMES, LabelledRows, LabelledStart
from ..builders.named_columns import extract_columns, extract_record_columns, get_record_fields
from ..model import Model
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import FilePath
from ..validation import as_float_array, parse_measure_columns, parse_measure_names
from .csv_reader import read_csv_sheet
from .dataframes import build_sheet
from .parquet import read_parquet_sheet
from .sheet_models import TableOptions, build_checked_model, parse_file_sheet, parse_object_sheet
from .xlsx import read_xlsx_sheet

# The items of a row that is a plain tuple.
_TUPLE_ROLES = ("state", "action", "next_state", "probability", "reward")


def read_csv(
    path: FilePath,
    *,
    start: LabelledStart = None,
    ends: Iterable[Hashable] = (),
    discount: float = 1.0,
    measures: Iterable[str] = (),
    ignore: Iterable[str] = (),
    columns: ColumnSelection | None = None,
    encoding: str | None = None,
) -> Model:
    """Read a model from a CSV file with one row per outcome.

    The header must name the columns `state`, `action`, `next_state`, `probability`, and `reward`
    or `cost`, in any order. Common synonyms are accepted, and a cost is negated. An optional
    `terminated` or `done` column marks the outcomes that terminate the episode. The delimiter and
    the number notation are detected.

    A `count` column may replace `probability`; it is normalized for each state and action. A table
    without `action` is a Markov chain: it has the single action 0, and its reward defaults to 0.

    State labels are integers if all states are, and otherwise strings. The same applies to actions.

    Args:
        path: The CSV file, which may be compressed with gzip.
        start: A state label, or a mapping from state labels to probabilities. None selects the
            state of the first row.
        ends: Labels of the terminal states.
        discount: Discount factor in [0, 1].
        measures: Names of numeric columns to keep as measures.
        ignore: Names of columns to skip. A column of amounts or flags that has no role must be
            listed here or in `measures`, unless it holds row ids.
        columns: The column name for each role that the header does not make clear, such as
            `{"state": "stage", "reward": "QALY"}`. The roles are `state`, `action`, `next_state`,
            `probability`, `count`, `reward`, `cost` and `terminated`. A list of names makes states
            or actions named tuples. The next value of a field `x` defaults to the column `next_x`.
        encoding: The text encoding. None accepts UTF-8, Windows-1252, and UTF-16 with a byte order
            mark.

    Returns:
        The model.

    Raises:
        ModelError: The file cannot be parsed or does not describe a valid MDP. The message gives
            the line number where one applies.
        OSError: The file cannot be opened.

    Examples:
        >>> import pathlib, tempfile
        >>> import mdp_gym
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "model.csv")
        ...     with path.open("w") as file:
        ...         print("state,action,next_state,probability,reward", file=file)
        ...         print("in,stay,in,3/4,4", file=file)
        ...         print("in,stay,out,25%,4", file=file)
        ...     mdp_gym.read_csv(path, ends=["out"]).prob.tolist()
        [0.75, 0.25]
    """
    options = TableOptions(start, ends, discount, measures, ignore, columns)
    return parse_file_sheet(read_csv_sheet(path, options.schema, encoding), options).model


def read_excel(
    path: FilePath,
    *,
    sheet: str | int | None = None,
    start: LabelledStart = None,
    ends: Iterable[Hashable] = (),
    discount: float = 1.0,
    measures: Iterable[str] = (),
    ignore: Iterable[str] = (),
    columns: ColumnSelection | None = None,
) -> Model:
    """Read a model from an `.xlsx` workbook with one row per outcome.

    Columns and labels are interpreted as in `read_csv`. A vertically merged cell applies to each
    of its rows, and a formula yields its cached value.

    Args:
        path: The workbook.
        sheet: Title or 0-based index of the worksheet. None requires that exactly one worksheet
            contains a transition table.
        start: A state label, or a mapping from state labels to probabilities. None selects the
            state of the first row.
        ends: Labels of the terminal states.
        discount: Discount factor in [0, 1].
        measures: Names of numeric columns to keep as measures.
        ignore: Names of columns to skip.
        columns: The column name for each role that the header does not make clear, as in
            `read_csv`.

    Returns:
        The model.

    Raises:
        ModelError: The workbook cannot be parsed, a required cell is an error value or a formula
            that was never calculated, or the table does not describe a valid MDP.
        OSError: The file cannot be opened.
    """
    options = TableOptions(start, ends, discount, measures, ignore, columns)
    return parse_file_sheet(read_xlsx_sheet(path, options.schema, sheet), options).model


def read_parquet(
    path: FilePath,
    *,
    start: LabelledStart = None,
    ends: Iterable[Hashable] = (),
    discount: float = 1.0,
    measures: Iterable[str] = (),
    ignore: Iterable[str] = (),
    columns: ColumnSelection | None = None,
) -> Model:
    """Read a model from a Parquet file with one row per outcome.

    Columns are interpreted as in `read_csv`. Labels keep their stored types, and a list becomes a
    tuple.

    Args:
        path: The Parquet file.
        start: A state label, or a mapping from state labels to probabilities. None selects the
            state of the first row.
        ends: Labels of the terminal states.
        discount: Discount factor in [0, 1].
        measures: Names of numeric columns to keep as measures.
        ignore: Names of columns to skip.
        columns: The column name for each role that the header does not make clear, as in
            `read_csv`.

    Returns:
        The model.

    Raises:
        ModelError: The file cannot be parsed, exceeds a size limit, or does not describe a valid
            MDP. The message gives the 0-based row where one applies.
        OSError: The file cannot be opened.

    Examples:
        >>> import pathlib, tempfile
        >>> import pyarrow.parquet
        >>> import mdp_gym
        >>> table = pyarrow.table({"from": ["well", "well"], "to": ["well", "dead"], "n": [30, 10]})
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "model.parquet")
        ...     pyarrow.parquet.write_table(table, path)
        ...     mdp_gym.read_parquet(path, ends=["dead"]).prob.tolist()
        [0.75, 0.25]
    """
    options = TableOptions(start, ends, discount, measures, ignore, columns)
    return parse_file_sheet(read_parquet_sheet(path, options.schema), options).model


def from_transitions(
    rows: Iterable[Any],
    *,
    start: LabelledStart,
    ends: Iterable[Hashable] = (),
    discount: float = 1.0,
    measures: Iterable[str] = (),
    ignore: Iterable[str] = (),
    columns: ColumnSelection | None = None,
) -> Model:
    """Build a model from labelled rows, one per outcome.

    Rows with probability 0 and rows whose source state is terminal are dropped.

    Args:
        rows: Tuples `(state, action, next_state, prob, reward)`, followed by one number for each
            name in `measures`. Alternatively a table whose names are interpreted as in `read_csv`:
            a pandas or polars DataFrame, an Arrow table, a structured array, a dictionary of
            columns, or one dictionary, named tuple or dataclass per row. Columns that are Series
            are aligned by index, and a masked cell is empty.
        start: A state label, or a mapping from state labels to probabilities.
        ends: Labels of the terminal states.
        discount: Discount factor in [0, 1].
        measures: Names of the additional tuple items, or of columns to keep as measures.
        ignore: Names of columns to skip. It has no effect on plain tuples.
        columns: The column name for each role that the header does not make clear, as in
            `read_csv`.

    Returns:
        The model. Labels are sorted if all are integers, and otherwise ordered by first appearance.

    Raises:
        ModelError: A row is malformed, the probabilities of an action do not sum to 1, a
            nonterminal state has no action, or the input exceeds a size limit.

    Examples:
        >>> import mdp_gym
        >>> rows = [
        ...     ("in", "quit", "out", 1, 10),
        ...     ("in", "stay", "in", 2 / 3, 4),
        ...     ("in", "stay", "out", 1 / 3, 4),
        ... ]
        >>> mdp_gym.from_transitions(rows, start="in", ends=["out"])
        Model(2 states, 2 actions, 3 outcomes, discount 1.0)
    """
    measure_names = parse_measure_names(measures)
    options = TableOptions(start, ends, discount, measure_names, ignore, columns)
    table = extract_columns(rows)
    if table is None:
        if isinstance(rows, np.ndarray) and np.ma.is_masked(rows):
            row = np.ma.getmaskarray(rows).nonzero()[0][0]
            raise ModelError(f"row {row} has a masked cell; fill it in or remove the row")
        rows = list(islice(rows, MAX_PYTHON_OUTCOMES + 1))
        if len(rows) > MAX_PYTHON_OUTCOMES:
            raise ModelError(f"rows has more than {MAX_PYTHON_OUTCOMES:,} items; use from_arrays")
        row_types = list(map(type, rows))
        examples = [rows[row_types.index(row_type)] for row_type in set(row_types)]
        if all(_is_positional(row, options) for row in examples):
            return _from_tuples(rows, measure_names, options)
        table = extract_record_columns(rows)
    return parse_object_sheet(build_sheet(table, options.schema), options)


def _is_positional(row: object, options: TableOptions) -> bool:
    """Return whether `row` has no field names, or is a tuple whose names fit the usual order."""
    field_names = get_record_fields(row)
    if field_names is None:
        return not options.columns
    roles = [*_TUPLE_ROLES, *options.measures]
    return isinstance(row, tuple) and options.schema.matches_order(field_names, roles)


def _from_tuples(rows: list[Any], measure_names: Sequence[str], options: TableOptions) -> Model:
    fields = ["state", "action", "next_state", "prob", "reward", *measure_names]
    for index, row in enumerate(rows):
        if not hasattr(row, "__len__") or len(row) != len(fields):
            raise ModelError(f"row {index} is {row!r}; expected ({', '.join(fields)})")
    states, actions, next_states, probabilities, rewards, *measures = (
        list(map(itemgetter(index), rows)) for index in range(len(fields))
    )
    outcomes = LabelledRows(
        state=CategoricalColumn.from_cells(states),
        action=CategoricalColumn.from_cells(actions),
        next_state=CategoricalColumn.from_cells(next_states),
        prob=as_float_array("prob", probabilities),
        reward=as_float_array("reward", rewards),
        measures=parse_measure_columns(dict(zip(measure_names, measures, strict=True)), len(rows)),
    )
    return build_checked_model(outcomes, options)
