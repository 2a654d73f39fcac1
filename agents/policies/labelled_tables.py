"""Conversion of a Series, a DataFrame or another labelled table to a tabular policy."""

from collections.abc import Hashable, Iterable
from itertools import chain, compress
from typing import Any

import numpy as np

from mdp_gym.alignment import align_values, count_axes
from mdp_gym.axes import Axis, match_names
from mdp_gym.labelled_data import Keys, LabelledData, is_series, split_labels
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_count, check_size
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Indices, Labels
from mdp_gym.validation import as_float_array

from .tabular import TableLabels, TabularPolicy


class TableKeys(tuple[Hashable, ...]):
    """Labels from a user's table, each of which must match the problem that it is used on.

    Attributes:
        may_be_indices: Whether integers may also be indices, as the entries of an array are.
    """

    may_be_indices = False


def read_labelled_table(table: Any, *, allow_indices: bool) -> TabularPolicy:
    """Return the policy in `table`, with the table's own labels.

    Args:
        table: The action of each state, probabilities by state and action, or the rows of
            `Solution.to_frame`. The policy is undefined in a state with no action.
        allow_indices: Whether actions may be given by index.
    """
    if getattr(table, "size", None) == 0:
        raise ValueError("policy is empty; expected an entry for each state that it can reach")
    if is_series(table) and "action" in table.index.names and table.index.nlevels > 1:
        table = table.unstack("action")
    if hasattr(table, "iloc") and {"state", "action"} <= set(getattr(table, "columns", ())):
        return _read_rows(table)
    labelled = split_labels(table) or LabelledData([Keys(None)], table)  # a masked array
    names = tuple(str(keys.name).lower() for keys in labelled.keys)
    if len(names) == 2 and match_names(names, ("state", "action")) == (1, 0):
        labelled = LabelledData(labelled.keys[::-1], labelled.data.T)
    states = _get_labels(labelled.keys[0], len(labelled.data))
    if len(labelled.keys) == 1 and not _has_probability_rows(labelled.data):
        actions, indices = _factorize_actions(labelled.data)
        actions.may_be_indices = allow_indices
        labels = TableLabels(states, actions, undefined_mask=indices < 0)
        return TabularPolicy(np.maximum(indices, 0), labels=labels)
    if len(labelled.keys) == 2:
        action_labels = _get_labels(labelled.keys[1], labelled.data.shape[1])
        probabilities = as_float_array("policy", np.ma.filled(labelled.data, 0))
    else:
        action_labels = _collect_action_labels(labelled.data)
        axes = [Axis("state", range(len(states))), Axis("action", action_labels)]
        probabilities = align_values("policy", list(labelled.data), axes, required=False)
    probabilities = np.where(np.isnan(probabilities), 0.0, probabilities)  # an empty pivot cell
    labels = TableLabels(states, action_labels, undefined_mask=~probabilities.any(axis=1))
    return TabularPolicy(probabilities, labels=labels)


def _read_rows(frame: Any) -> TabularPolicy:
    """Read the columns `state` and `action`, and `step` and `probability` if they exist."""
    actions, action = _factorize_actions(frame["action"].to_numpy(object))
    states, state = _factorize_cells(frame["state"].tolist())
    is_timed = "step" in frame
    steps = frame["step"].tolist() if is_timed else [0] * len(frame)
    step = np.array([check_count("step", value, minimum=0) for value in steps], dtype=np.int64)
    shape = int(step.max(initial=0)) + 1, len(states), max(len(actions), 1)
    check_size("entries of the policy", shape[0] * shape[1] * shape[2], MAX_TABLE_CELLS)
    has_action = action >= 0
    is_stochastic = "probability" in frame
    weights = as_float_array("probability", frame["probability"] if is_stochastic else has_action)
    probabilities = np.zeros(shape)
    positions = step[has_action], state[has_action], action[has_action]
    np.add.at(probabilities, positions, weights[has_action])
    if not is_stochastic and (row_counts := probabilities.sum(axis=2)).max(initial=0) > 1:
        label = states[int(row_counts.max(axis=0).argmax())]
        raise ValueError(
            f"policy has several rows for state {format_label(repr(label))}; remove all but one, "
            "or add a column 'probability'"
        )
    if not is_timed:
        probabilities = probabilities[0]
    labels = TableLabels(states, actions, undefined_mask=~probabilities.any(axis=-1))
    table = probabilities if is_stochastic else probabilities.argmax(axis=-1)
    return TabularPolicy(table, timed=is_timed, labels=labels)


def _get_labels(keys: Keys, size: int) -> Labels:
    return range(size) if keys.labels is None else TableKeys(keys.labels)


def _has_probability_rows(items: Any) -> bool:
    """Return whether each item is a vector or a mapping. A tuple is the label of an action."""
    return any(not isinstance(item, tuple) and count_axes(item, []) for item in items)


def _collect_action_labels(rows: Any) -> Labels:
    """Return the union of the keys of `rows`, or indices if they have none."""
    keys = [labelled.keys[0].labels or () for labelled in map(split_labels, rows) if labelled]
    if not keys:
        return range(len(rows[0]))
    if len(keys) < len(rows):
        raise ValueError("policy has rows with action labels and rows without; use one form")
    return TableKeys(dict.fromkeys(chain(*keys)))


def _factorize_actions(cells: Any) -> tuple[TableKeys, Indices]:
    """Like `_factorize_cells`, with the index -1 for a cell that is None, NaN or masked."""
    cells = cells.tolist() if hasattr(cells, "tolist") else cells
    has_action = np.array([not _is_missing(cell) for cell in cells], dtype=bool)
    labels, present_indices = _factorize_cells(compress(cells, has_action))
    indices = np.full(len(cells), -1)
    indices[has_action] = present_indices
    return labels, indices


def _factorize_cells(cells: Iterable[Hashable]) -> tuple[TableKeys, Indices]:
    """Return the distinct `cells`, and the index of each cell among them."""
    index_by_cell: dict[Hashable, int] = {}
    indices = [index_by_cell.setdefault(cell, len(index_by_cell)) for cell in cells]
    return TableKeys(index_by_cell), np.array(indices, dtype=np.int64)


def _is_missing(cell: object) -> bool:
    is_equal = cell == cell  # For `pandas.NA`, this is not a boolean.
    return cell is None or not (isinstance(is_equal, bool | np.bool_) and is_equal)
