"""The suboptimality gaps V*(s) - Q*(s, a), for each number of remaining steps.

The expected discounted sum of the gaps along an episode is its regret.
"""

import math
from typing import NamedTuple

import numpy as np

from mdp_gym.model import Model, make_read_only
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.type_aliases import Floats, Indices

from ..engine.core.backup import compute_q_value
from ..engine.core.sparse_mdp import SparseMDP, get_choice_range
from ..engine.jit.decorators import shared_function
from ..engine.jit.kernel import kernel
from ..errors import UndefinedValueError
from ..planning.episode_statistics import VALUES_ONLY
from ..planning.result_validation import solve_and_validate
from ..simulation.samplers import UNLIMITED_STEPS
from ..task import Task, compute_start_value

# The kernel returns to Python after about this many array entries, so that Ctrl-C is handled.
_WORK_PER_INTERRUPT_CHECK = 20_000_000


class GapTable(NamedTuple):
    """Optimal values and gaps. Row `k` is for `k` remaining steps, and the last row for any more.

    Attributes:
        values: V* by row and state. It is 0 where V* is -inf, because the infinite gap of the
            action that led there already accounts for the rest of the episode.
        gaps: V* - Q* by row, state and action, or NaN for an unavailable action.
        time_limit: Number of steps in an episode, or `UNLIMITED_STEPS`.
        gain: The optimal average reward, if that is the criterion. `values` is then 0.
    """

    values: Floats
    gaps: Floats
    time_limit: int
    gain: float = 0.0

    @classmethod
    def from_arrays(cls, values: Floats, gaps: Floats, time_limit: int) -> GapTable:
        """Return a table with read-only arrays, so that all tables share one compiled signature."""
        return cls(values=make_read_only(values), gaps=make_read_only(gaps), time_limit=time_limit)


@shared_function
def get_row_index(gap_table: GapTable, t: int) -> int:
    """Return the row of `gap_table` that applies after `t` steps."""
    return min(gap_table.time_limit - t, len(gap_table.values) - 1)


def compute_gap_table(task: Task) -> GapTable:
    """Compute the gaps of `task`, by backward induction if it has a time limit.

    Raises:
        UndefinedValueError: The optimal value is infinite or undefined.
        ModelError: The table would exceed the memory limit.
    """
    time_limit = task.time_limit
    if time_limit is None or task.is_done_within(time_limit):
        return _compute_stationary_gaps(task)
    model = task.model
    mdp = task.build_sparse_mdp()
    cells_per_row = mdp.num_states * (model.num_actions + 1)
    max_row_count = min(time_limit + 1, MAX_TABLE_CELLS // cells_per_row + 1)
    # A first pass stores only two rows, and finds how many are needed before the values converge.
    _, row_count = _run_backward_induction(model, mdp, max_row_count, stored_row_count=2)
    if row_count * cells_per_row > MAX_TABLE_CELLS:
        cell_count = (time_limit + 1) * cells_per_row
        check_size("state-action pairs over all steps", cell_count, MAX_TABLE_CELLS)
    (values, gaps), _ = _run_backward_induction(model, mdp, row_count, stored_row_count=row_count)
    return GapTable.from_arrays(values, gaps, time_limit)


def _run_backward_induction(
    model: Model, mdp: SparseMDP, max_row_count: int, *, stored_row_count: int
) -> tuple[tuple[Floats, Floats], int]:
    """Return the stored values and gaps, and the number of rows up to the first fixed point."""
    values = np.zeros((stored_row_count, mdp.num_states))
    gaps = np.zeros((stored_row_count, mdp.num_states, model.num_actions))
    chunk_size = _WORK_PER_INTERRUPT_CHECK // (len(mdp.next_state) + gaps[0].size) + 1
    for start in range(1, max_row_count, chunk_size):
        stop = min(start + chunk_size, max_row_count)
        if last_row := _fill_rows(mdp, model.choice_action, values, gaps, start, stop):
            return (values, gaps), last_row + 1
    return (values, gaps), max_row_count


def _compute_stationary_gaps(task: Task) -> GapTable:
    """Return a table of one row, from one Bellman backup of the optimal values."""
    model = task.model
    mdp = task.build_sparse_mdp()
    check_size("state-action pairs", model.num_states * model.num_actions, MAX_TABLE_CELLS)
    values = np.zeros((2, mdp.num_states))
    gaps = np.zeros((2, mdp.num_states, model.num_actions))
    values[0] = solve_and_validate(task, mdp, VALUES_ONLY).values
    start_value = compute_start_value(model, values[0])
    if not math.isfinite(start_value):
        raise UndefinedValueError(
            f"the optimal value is {start_value}, so the regret of an episode is undefined. Use a "
            "discount below 1, an env with a time limit, or average=True"
        )
    _fill_rows(mdp, model.choice_action, values, gaps, 1, 2)
    values[np.isinf(values)] = 0.0
    return GapTable.from_arrays(values[1:], gaps[1:], UNLIMITED_STEPS)


@kernel
def _fill_rows(
    mdp: SparseMDP, choice_action: Indices, values: Floats, gaps: Floats, start: int, stop: int
) -> int:
    """Compute each row in `range(start, stop)` from the previous row's values.

    Rows are stored at their index modulo `len(values)`.

    Return the first row whose values equal the previous row's, since all later rows would repeat
    it. Return 0 if there is none.
    """
    for row in range(start, stop):
        next_values = values[(row - 1) % len(values)]
        index = row % len(values)
        is_fixed_point = True
        for state in range(len(next_values)):
            entries = gaps[index, state]  # These hold the Q values until the maximum is known.
            for action in range(len(entries)):
                entries[action] = np.nan
            value = -np.inf
            for choice in get_choice_range(mdp, state):
                q_value = compute_q_value(mdp, choice, next_values, mdp.discount)[0]
                entries[choice_action[choice]] = q_value
                value = max(value, q_value)
                values[index, state] = value
            for choice in get_choice_range(mdp, state):
                q_value = entries[choice_action[choice]]
                # The equality test avoids NaN where both are infinite.
                entries[choice_action[choice]] = 0.0 if q_value == value else value - q_value
            is_fixed_point &= values[index, state] == next_values[state]
        if is_fixed_point:
            return row
    return 0
