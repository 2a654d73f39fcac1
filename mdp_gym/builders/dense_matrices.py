"""Pack dense transition matrices directly into the arrays of a model, without building rows."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ..model import Model, create_unchecked_model
from ..utils.argument_checks import MAX_OUTCOMES, SUM_TOLERANCE, check_fraction, check_size
from ..utils.type_aliases import Floats, Labels, Mask
from ..validation import SUM_ROUNDING_ERROR, check_measure_name, get_maximum, get_minimum


def pack_dense_matrices(
    transitions: Floats,
    rewards: Floats,
    measures: Mapping[str, Floats],
    *,
    states: Labels,
    actions: Labels,
    start: Floats,
    ends: Mask,
    discount: float,
) -> Model | None:
    """Build a model from `(A, S, S)` arrays, which may be broadcast along the last axis.

    Returns:
        The model, or None if an entry is negative or invalid. Row-based validation then corrects
        or reports it.
    """
    has_choice_rewards = _is_constant_per_choice(rewards)
    first_rewards: Floats = rewards[:, :, 0].T
    is_available: Mask = (first_rewards != -np.inf) | (not has_choice_rewards)
    is_available[ends] = False
    choice_state, choice_action = is_available.nonzero()
    choice_offsets = choice_state.searchsorted(np.arange(len(states) + 1))
    if np.count_nonzero((choice_offsets[1:] == choice_offsets[:-1]) != ends):
        return None

    rows = transitions[choice_action, choice_state]
    totals = rows.sum(axis=1)
    deviations = np.abs(totals - 1)
    max_deviation = get_maximum(deviations, 0.0)
    min_probability = get_minimum(rows, 1.0)
    if not (min_probability >= 0 and max_deviation <= SUM_TOLERANCE):
        return None
    if max_deviation > SUM_ROUNDING_ERROR:
        rows /= np.where(deviations > SUM_ROUNDING_ERROR, totals, 1.0)[:, None]
        totals = rows.sum(axis=1)

    is_possible = None if min_probability > 0 else rows > 0
    outcome_counts = np.full(len(rows), len(states)) if is_possible is None else is_possible.sum(1)
    outcome_offsets = np.zeros(len(rows) + 1, dtype=np.int64)
    outcome_counts.cumsum(out=outcome_offsets[1:])
    check_size("outcomes", outcome_offsets.item(-1), MAX_OUTCOMES)

    def select_outcomes[T: np.generic](table: NDArray[T]) -> NDArray[T]:
        return table.ravel() if is_possible is None else table[is_possible]

    def gather_outcome_values(values: Floats) -> Floats:
        if _is_constant_per_choice(values):
            choice_values: Floats = values[choice_action, choice_state, 0]
            return choice_values.repeat(outcome_counts)
        return select_outcomes(values[choice_action, choice_state])

    reward = gather_outcome_values(rewards)
    measure_columns = {name: gather_outcome_values(values) for name, values in measures.items()}
    for name in measures:
        check_measure_name(name)
    mean_reward = first_rewards[choice_state, choice_action]
    checked_columns = [mean_reward if has_choice_rewards else reward, *measure_columns.values()]
    if not all(map(_is_finite, checked_columns)):
        return None
    if has_choice_rewards:
        mean_reward *= totals
    next_states = np.arange(len(states), dtype=np.uint32)[None].repeat(len(rows), axis=0)
    model = create_unchecked_model(
        {
            "states": states,
            "actions": actions,
            "discount": check_fraction("discount", discount),
            "start": start,
            "ends": ends,
            "choice_offsets": choice_offsets.astype(np.uint32),
            "choice_action": choice_action.astype(np.uint32),
            "outcome_offsets": outcome_offsets.astype(np.uint32),
            "mean_reward": mean_reward,
            "mean_abs_reward": mean_reward,
            "next_state": select_outcomes(next_states),
            "prob": select_outcomes(rows),
            "reward": reward,
            "forced_termination": None,
            "measures": frozendict(measure_columns),
        }
    )
    return model if has_choice_rewards else model.with_unchecked_reward(reward)


def _is_constant_per_choice(values: Floats) -> bool:
    """Return whether `values` is broadcast along the axis of the next state."""
    return values.strides[2] == 0


def _is_finite(values: Floats) -> bool:
    return -np.inf < get_minimum(values, 0.0) and get_maximum(values, 0.0) < np.inf
