"""Build a model from arrays in which states and actions are indices."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..axes import Axis
from ..labelled_data import is_series
from ..model import Model, assemble_model
from ..state_arguments import list_terminal_states, parse_start
from ..utils.argument_checks import ModelError
from ..validation import (
    OutcomeRows,
    as_float_array,
    as_index_array,
    parse_measure_columns,
)
from .named_columns import extract_columns

_COLUMN_NAMES = ("state", "action", "next_state", "prob", "reward")

# A state index, a mapping from state indices to probabilities, or a probability vector.
type IndexedStart = int | Mapping[int, float] | ArrayLike


def from_arrays(
    state: ArrayLike,
    action: ArrayLike,
    next_state: ArrayLike,
    prob: ArrayLike,
    reward: ArrayLike,
    *,
    start: IndexedStart,
    ends: Iterable[int] = (),
    discount: float = 1.0,
    measures: Mapping[str, ArrayLike] = frozendict(),
) -> Model:
    """Build a model from five 1-D arrays with one entry per outcome, in any order.

    Outcomes with probability 0 and outcomes whose source state is terminal are dropped. Series are
    aligned with each other by their index.

    Args:
        state: Source state index of each outcome.
        action: Action index of each outcome.
        next_state: Next state index of each outcome.
        prob: Probability of each outcome. Those of a state-action pair must sum to 1 within 1e-6,
            and are then normalized.
        reward: Reward of each outcome.
        start: A state index, a mapping from state indices to probabilities, or a probability
            vector over all states.
        ends: Indices of the terminal states, or a boolean mask over the states.
        discount: Discount factor in [0, 1].
        measures: Additional named quantities, each an array with one value per outcome.

    Returns:
        A model whose state and action labels are their indices.

    Raises:
        ModelError: The arrays differ in length, an index, probability or reward is invalid, a
            nonterminal state has no action, or the model exceeds a size limit.

    Examples:
        >>> import mdp_gym
        >>> mdp_gym.from_arrays(
        ...     state=[0, 0],
        ...     action=[0, 0],
        ...     next_state=[0, 1],
        ...     prob=[0.75, 0.25],
        ...     reward=[-1.0, 5.0],
        ...     start=0,
        ...     ends=[1],
        ... )
        Model(2 states, 1 actions, 2 outcomes, discount 1.0)
    """
    columns = _align_rows([state, action, next_state, prob, reward], measures)
    state, action, next_state, prob, reward, measures = columns
    state, source_count = as_index_array("state", state)
    action, action_count = as_index_array("action", action)
    next_state, target_count = as_index_array("next_state", next_state)
    prob = as_float_array("prob", prob)
    reward = as_float_array("reward", reward)
    shapes = [state.shape, action.shape, next_state.shape, prob.shape, reward.shape]
    if state.ndim != 1 or shapes.count(state.shape) < len(shapes):
        raise ModelError(
            "state, action, next_state, prob and reward must be 1-D arrays of equal length, got "
            f"shapes {shapes}"
        )
    measure_columns = parse_measure_columns(measures, len(state))
    rows = OutcomeRows(state, action, next_state, prob, reward, measures=measure_columns)
    # `ends` may add states that no row mentions.
    terminal_states = list_terminal_states(ends)
    is_mask = set(map(type, terminal_states)) <= {bool, np.bool_}
    end_indices, end_count = as_index_array(
        "ends", np.flatnonzero(terminal_states) if is_mask else terminal_states
    )
    states = Axis("state", range(max(source_count, target_count, end_count)))
    actions = range(max(action_count, 1))
    is_terminal = np.zeros(len(states), dtype=bool)
    is_terminal[end_indices] = True
    distribution = parse_start(start, states)
    return assemble_model(rows, states.labels, actions, distribution, is_terminal, discount)


def _align_rows(columns: list[Any], measures: Any) -> list[Any]:
    """Return `columns` followed by `measures`, with every Series in the same row order."""
    measure_columns = measures if isinstance(measures, Mapping) else {}
    if not any(map(is_series, [*columns, *measure_columns.values()])):
        return [*columns, measures]
    names = [*_COLUMN_NAMES, *(f"measure {name}" for name in measure_columns)]
    table = extract_columns(dict(zip(names, [*columns, *measure_columns.values()], strict=True)))
    assert table is not None
    aligned_measures = dict(zip(measure_columns, table.columns[len(columns) :], strict=True))
    return [*table.columns[: len(columns)], aligned_measures or measures]
