"""The parallel kernels of span iteration, which read one value array and write another.

Each sweep reports three numbers: the largest increase of a value, the largest decrease, and the
largest improvement due to a new choice.

The improvement sweep can use action elimination. The advantage of a choice over the best one is at
most `advantage_bounds[choice] + cumulative_span`, where `cumulative_span` is the sum of the spans
of all changes to the values so far. A choice is skipped while that bound is negative.
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.backup import compute_q_value
from ..core.parallel import SweepSchedule, acquire_chunk, complete_chunk
from ..core.sparse_mdp import (
    NO_CHOICE,
    SparseMDP,
    compute_offsets,
    get_choice_range,
    get_outcome_range,
    prefetch_choice,
)
from ..core.tuning import PREFETCH_DISTANCE
from ..jit.decorators import inline_function
from ..jit.intrinsics import disable_loop_unrolling, to_unsigned
from ..jit.kernel import kernel


def allocate_policy_rows(mdp: SparseMDP) -> SparseMDP:
    """Allocate a contiguous copy of a policy's choices, in which row `s` belongs to state `s`.

    Each row has the capacity of the state's longest choice, so that it can be replaced in place.
    """
    row_lengths = np.zeros(mdp.num_states, dtype=np.uint32)
    is_nonterminal = ~mdp.is_terminal
    row_lengths[is_nonterminal] = np.maximum.reduceat(
        np.diff(mdp.outcome_offsets), mdp.choice_offsets[:-1][is_nonterminal]
    )
    outcome_offsets = compute_offsets(np.maximum(row_lengths, 1))
    return mdp._replace(
        outcome_offsets=outcome_offsets,
        next_state=np.zeros(outcome_offsets[-1], dtype=np.uint32),
        probability=np.zeros(outcome_offsets[-1]),
        mean_reward=np.zeros(mdp.num_states),
    )


@kernel
def run_improvement_sweep(
    mdp: SparseMDP,
    choices: Indices,
    advantage_bounds: Floats,
    cumulative_span: float,
    policy_rows: SparseMDP,
    values: Floats,
    next_values: Floats,
    schedule: SweepSchedule,
) -> None:
    """Write the backup of `values` to `next_values`, and update `choices` and `policy_rows`.

    An empty `advantage_bounds` disables action elimination.
    """
    disable_loop_unrolling()
    chunk = acquire_chunk(schedule, 0, 0)
    while chunk.sweep >= 0:
        max_increase, max_decrease, max_improvement = _improve_chunk(
            mdp,
            choices,
            advantage_bounds,
            cumulative_span,
            policy_rows,
            values,
            next_values,
            chunk.start,
            chunk.stop,
        )
        chunk = complete_chunk(schedule, chunk, max_increase, max_decrease, max_improvement)


@kernel
def run_evaluation_sweeps(
    policy_rows: SparseMDP, even_values: Floats, odd_values: Floats, schedule: SweepSchedule
) -> None:
    """Apply the policy's backup repeatedly. Even-numbered sweeps read `even_values`."""
    disable_loop_unrolling()
    chunk = acquire_chunk(schedule, 0, 0)
    while chunk.sweep >= 0:
        values = odd_values if chunk.sweep % 2 else even_values
        next_values = even_values if chunk.sweep % 2 else odd_values
        max_increase = max_decrease = 0.0 if policy_rows.may_terminate else -np.inf
        stop = min(chunk.stop, len(values) - 1)  # excludes the sink
        for state in range(to_unsigned(chunk.start), to_unsigned(stop)):
            q_value = compute_q_value(policy_rows, state, values, policy_rows.discount)[0]
            next_values[state] = q_value
            max_increase = max(max_increase, q_value - values[state])
            max_decrease = max(max_decrease, values[state] - q_value)
        chunk = complete_chunk(schedule, chunk, max_increase, max_decrease, 0.0)


@inline_function
def _improve_chunk(
    mdp: SparseMDP,
    choices: Indices,
    advantage_bounds: Floats,
    cumulative_span: float,
    policy_rows: SparseMDP,
    values: Floats,
    next_values: Floats,
    start: int,
    stop: int,
) -> tuple[float, float, float]:
    """Back up the states in `range(start, stop)`, and return the three numbers of the sweep."""
    # A reachable terminal state contributes a change of 0.
    max_increase = max_decrease = max_improvement = 0.0 if mdp.may_terminate else -np.inf
    for state in range(start, stop):
        best_choice = current_choice = to_unsigned(choices[state])
        choice_range = get_choice_range(mdp, state)
        best_value = -np.inf
        current_value = -np.inf
        if choice_range.start == choice_range.stop:
            continue
        if current_choice == NO_CHOICE:  # the first sweep, in which all values are 0
            for choice in choice_range:
                if mdp.mean_reward[choice] > best_value:
                    best_value = mdp.mean_reward[choice]
                    best_choice = choice
        elif len(advantage_bounds):
            current_value = compute_q_value(policy_rows, state, values, mdp.discount)[0]
            best_value, best_choice = _find_best_with_elimination(
                mdp, state, current_choice, current_value, advantage_bounds, cumulative_span, values
            )
        else:
            for choice in choice_range:
                q_value = compute_q_value(mdp, choice, values, mdp.discount)[0]
                current_value = q_value if choice == current_choice else current_value
                if q_value > best_value:
                    best_value = q_value
                    best_choice = choice
        if best_value > current_value:
            choices[state] = best_choice
            _copy_row(mdp, best_choice, policy_rows, state)
        next_values[state] = best_value
        max_improvement = max(max_improvement, best_value - current_value)
        max_increase = max(max_increase, best_value - values[state])
        max_decrease = max(max_decrease, values[state] - best_value)
    return max_increase, max_decrease, max_improvement


@inline_function
def _find_best_with_elimination(
    mdp: SparseMDP,
    state: int,
    current_choice: int,
    current_value: float,
    advantage_bounds: Floats,
    cumulative_span: float,
    values: Floats,
) -> tuple[float, int]:
    """Return the best Q value of `state` and its choice, skipping the eliminated choices."""
    upcoming = get_choice_range(mdp, min(state + PREFETCH_DISTANCE, len(values) - 1))
    prefetch_stop = min(upcoming.stop, upcoming.start + to_unsigned(PREFETCH_DISTANCE))
    for choice in range(upcoming.start, prefetch_stop):
        if advantage_bounds[choice] + cumulative_span >= 0:
            prefetch_choice(mdp, choice)
    best_value = current_value
    best_choice = current_choice
    for choice in get_choice_range(mdp, state):
        if choice != current_choice and advantage_bounds[choice] + cumulative_span >= 0:
            q_value = compute_q_value(mdp, choice, values, mdp.discount)[0]
            if q_value > best_value:
                best_value = q_value
                best_choice = choice
            advantage_bounds[choice] = q_value - best_value - cumulative_span
    advantage_bounds[current_choice] = -np.inf if best_choice == current_choice else np.inf
    return best_value, best_choice


@inline_function
def _copy_row(mdp: SparseMDP, choice: int, policy_rows: SparseMDP, state: int) -> None:
    """Copy `choice` to row `state` of `policy_rows`, padded with outcomes of probability 0."""
    index = to_unsigned(policy_rows.outcome_offsets[state])
    policy_rows.mean_reward[state] = mdp.mean_reward[choice]
    for outcome in get_outcome_range(mdp, choice):
        policy_rows.next_state[index] = mdp.next_state[outcome]
        policy_rows.probability[index] = mdp.probability[outcome]
        index += to_unsigned(1)
    for padding_index in range(index, to_unsigned(policy_rows.outcome_offsets[state + 1])):
        policy_rows.probability[padding_index] = 0.0
