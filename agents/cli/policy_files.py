"""Reading and writing of policies as CSV, TSV and .xlsx files."""

import csv
import io
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import numpy as np

from mdp_gym.builders.column_schema import (
    ACTION_PATTERN,
    PROBABILITY_PATTERN,
    STATE_PATTERN,
    ColumnSchema,
)
from mdp_gym.formats import xlsx
from mdp_gym.formats.atomic_write import check_writable, open_atomic_writer
from mdp_gym.formats.cell_parsing import detect_decimal_separators, parse_probabilities
from mdp_gym.formats.file_formats import XLSX, get_format_by_suffix
from mdp_gym.formats.sheet import Sheet
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Floats, Indices, Labels

from ..planning.average_reward import AverageReward
from ..planning.solution import Solution
from ..policies.induced_chain import build_task_policy
from ..policies.tabular import TabularPolicy
from .problem_loader import LoadedProblem, read_sheet

_POLICY_SCHEMA = ColumnSchema(
    {
        "state": STATE_PATTERN,
        "action": ACTION_PATTERN,
        "step": "step",
        "probability": PROBABILITY_PATTERN,
    },
    optional=("step", "probability"),
)
# Suffixes that imply another format. Any other unknown suffix is written as CSV.
_UNSUPPORTED_SUFFIX_PATTERN = re.compile(
    r"\.(gz|html|json|np[yz]|ods|parquet|pdf|pkl|png|pq|svg|xls[bm]?)"
)
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # invalid in a workbook
# A spreadsheet may evaluate a CSV cell that starts with one of these, unless "'" precedes it.
_FORMULA_PREFIXES = "=+-@'\t\r\n "
_EMPTY_CELL_INDEX = -1


def check_policy_path(path: Path | None) -> None:
    """Raise if a policy cannot be written to `path`. Call this before any long computation."""
    if path is None:
        return
    check_writable(path)
    if _UNSUPPORTED_SUFFIX_PATTERN.fullmatch(path.suffix.lower()):
        raise ValueError(f"a policy cannot be written as {path.suffix}; use .csv, .tsv or .xlsx")


def write_policy(result: Solution | AverageReward, path: Path) -> None:
    """Write the policy of `result`, in the format that the suffix of `path` selects.

    There is one row for each state, for each step of a horizon, and for each possible action of a
    stochastic policy.

    Raises:
        ValueError: The rows do not fit in a workbook, or two labels have the same text.
    """
    model = result.model
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        row_count = result.policy.table.size
        if row_count >= xlsx.MAX_ROWS:
            raise ValueError(
                f"the policy's {row_count:,} rows exceed a workbook's limit of "
                f"{xlsx.MAX_ROWS - 1:,}; use .csv"
            )
        rows = _iterate_rows(
            result, _make_xlsx_cells(model.states), _make_xlsx_cells(model.actions)
        )
        xlsx.write_xlsx(path, rows)
        return
    state_cells = _make_csv_cells(model.states)
    action_cells = _make_csv_cells(model.actions)
    # Spreadsheets need a byte order mark to recognize UTF-8.
    encoding = "utf-8" if "".join([*state_cells, *action_cells]).isascii() else "utf-8-sig"
    with open_atomic_writer(path) as file:
        text_file = io.TextIOWrapper(file, encoding, newline="")
        writer = csv.writer(text_file, delimiter="\t" if suffix == ".tsv" else ",")
        writer.writerows(_iterate_rows(result, state_cells, action_cells))
        text_file.detach()  # flushes the wrapper, and leaves `file` open for the atomic writer


def read_policy(problem: LoadedProblem, path: Path) -> TabularPolicy:
    """Read a policy for `problem` from a file in the format of `write_policy`.

    Raises:
        ValueError: The file is malformed, has an unknown label, or omits a nonterminal state.
    """
    model = problem.task.model
    sheet = read_sheet(path, _POLICY_SCHEMA, problem.encoding).resolve_columns(_POLICY_SCHEMA)
    sheet.check_well_formed()
    is_workbook = get_format_by_suffix(path) is XLSX
    has_steps = "step" in sheet.column_indices
    has_probabilities = "probability" in sheet.column_indices
    states = _parse_label_column(sheet, "state", model.states, is_workbook)
    actions = _parse_label_column(sheet, "action", model.actions, is_workbook)
    if has_steps:  # every step has a row, so the number of rows bounds the steps
        steps = _parse_label_column(sheet, "step", range(len(states)), is_workbook)
    else:
        steps = np.zeros_like(states)
    has_empty_cell = (states == _EMPTY_CELL_INDEX) | (steps == _EMPTY_CELL_INDEX)
    if has_empty_cell.any():
        raise sheet.make_row_error(
            has_empty_cell.argmax(), "a cell is empty; only a terminal state's action may be empty"
        )

    shape = (int(steps.max()) + 1, model.num_states)
    check_size("steps times states", math.prod(shape), MAX_TABLE_CELLS)
    action_table = np.full(shape, _EMPTY_CELL_INDEX)
    action_table[steps, states] = actions
    is_conflicting = action_table[steps, states] != actions
    if not has_probabilities and is_conflicting.any():
        raise sheet.make_row_error(
            is_conflicting.argmax(), "another row has a different action for this state"
        )
    action_table[:, model.ends] = 0
    missing_entries = np.argwhere(action_table == _EMPTY_CELL_INDEX)
    if len(missing_entries):
        step, state = missing_entries[0].tolist()
        step_text = f" at step {step}" if has_steps else ""
        raise ValueError(
            f"{path} has no action for state {model.states[state]!r}{step_text}; add a row"
        )

    table: Indices | Floats = action_table
    if has_probabilities:
        check_size("state-action pairs", action_table.size * model.num_actions, MAX_TABLE_CELLS)
        probabilities = parse_probabilities(sheet, detect_decimal_separators(sheet, []))
        table = np.zeros((*shape, model.num_actions))
        np.add.at(table, (steps, states, actions), probabilities)
    return build_task_policy(problem.task, table if has_steps else table[0], timed=has_steps)


def _iterate_rows(
    result: Solution | AverageReward, state_cells: Sequence[object], action_cells: Sequence[object]
) -> Iterator[Sequence[object]]:
    """Yield the header and then the rows, sorted by step and state."""
    model = result.model
    rules = result.policy.rules
    header = ["state", "action", "value" if isinstance(result, Solution) else "gain"]
    if result.policy.is_time_dependent:
        header.append("step")
    if rules.is_stochastic:
        header.append("probability")
    yield header

    state_cell_array = np.fromiter(state_cells, object, len(state_cells))
    action_cell_array = np.array([*action_cells, ""], dtype=object)  # for _EMPTY_CELL_INDEX
    terminal_states = np.flatnonzero(model.ends)
    terminal_actions = np.full(len(terminal_states), _EMPTY_CELL_INDEX)
    for t in range(len(rules.array)):
        support = replace(rules, array=rules.array[t : t + 1]).compute_support(~model.ends)
        states = np.append(support.states, terminal_states)
        order = states.argsort(kind="stable")
        states = states[order]
        actions = np.append(support.actions.astype(np.int64), terminal_actions)[order]
        values = result.values_at(t) if isinstance(result, Solution) else result.gain
        columns: list[Iterable[object]] = [
            state_cell_array[states],
            action_cell_array[actions],
            values[states].tolist(),
        ]
        if result.policy.is_time_dependent:
            columns.append(repeat(t, len(states)))
        if rules.is_stochastic:
            probabilities = np.append(support.probabilities, np.ones(len(terminal_states)))
            columns.append(probabilities[order].tolist())
        yield from zip(*columns, strict=True)


def _format_labels(labels: Labels) -> list[str]:
    """Convert `labels` to distinct strings, with control characters escaped."""
    if isinstance(labels, range):
        return list(map(str, labels))
    texts = [
        _CONTROL_CHARACTER_PATTERN.sub(lambda match: format_label(match[0]), str(label))
        for label in labels
    ]
    index_by_text: dict[str, int] = {}
    for index, text in enumerate(texts):
        if (other_index := index_by_text.setdefault(text.strip(), index)) != index:
            raise ValueError(
                f"the labels {labels[other_index]!r} and {labels[index]!r} have the same text, so "
                "a policy file cannot distinguish them; rename one"
            )
    return texts


def _make_csv_cells(labels: Labels) -> list[str]:
    """Convert `labels` to CSV cells, escaping any that a spreadsheet would treat as a formula."""
    cells = []
    for label, text in zip(labels, _format_labels(labels), strict=True):
        needs_escape = text[:1] in _FORMULA_PREFIXES and not isinstance(label, int | float)
        cells.append((f"'{text}" if needs_escape else text).strip())
    return cells


def _make_xlsx_cells(labels: Labels) -> list[int | str]:
    """Convert `labels` to workbook cells: numbers for integers, and text for all others."""
    return [
        label if type(label) is int else text
        for label, text in zip(labels, _format_labels(labels), strict=True)
    ]


def _parse_label_column(sheet: Sheet, name: str, labels: Labels, is_workbook: bool) -> Indices:
    """Return the index in `labels` of each cell of column `name`, or `_EMPTY_CELL_INDEX`.

    A cell without an exact match must match exactly one label after `_normalize_cell`.
    """
    label_cells = _make_xlsx_cells(labels) if is_workbook else _make_csv_cells(labels)
    index_by_cell: dict[object, int] = {"": _EMPTY_CELL_INDEX}
    index_by_cell |= {cell: index for index, cell in enumerate(label_cells)}
    column = sheet[name] if is_workbook else sheet[name].map_cells(str)
    distinct_cells, codes = column.factorize()
    unmatched_cells = [cell for cell in distinct_cells if cell not in index_by_cell]
    indices_by_normalized_cell = defaultdict(list)
    if unmatched_cells:
        for index, label_cell in enumerate(label_cells):
            indices_by_normalized_cell[_normalize_cell(label_cell)].append(index)
    for cell in unmatched_cells:
        matches = indices_by_normalized_cell[_normalize_cell(cell)]
        if len(matches) == 1:
            index_by_cell[cell] = matches[0]
            continue
        if matches:
            candidates = " or ".join(repr(labels[index]) for index in matches)
            message = f"the {name} {cell!r} could be {candidates}; write one of those exactly"
        else:
            message = f"the problem has no {name} {cell!r}"
        raise sheet.make_row_error(column.match_value(cell).argmax(), message)
    return np.array([index_by_cell[cell] for cell in distinct_cells])[codes]


def _normalize_cell(cell: object) -> str:
    """Remove the differences that a spreadsheet may introduce when it saves a file.

    It may drop the leading "'", decompose accented characters, or write 3 as 3.0.
    """
    text = unicodedata.normalize("NFC", str(cell).lstrip("'")).strip()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)
