"""Gauss-Seidel value iteration on one component.

A sweep updates each state in turn, in place:

    v[s] <- max over choices of Q(choice).

Puterman (1994), Markov Decision Processes, section 6.3.3.
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..core.backup import compute_q_value
from ..core.component_mdp import ComponentMDP
from ..core.rounding import TIE_TOLERANCE, UNDERFLOW_THRESHOLD
from ..core.sparse_mdp import get_choice_range, get_outcome_range
from ..core.tuning import INITIAL_POLICY_PASSES, SWEEP_STALL_RATIO, WARMUP_SWEEPS
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import to_signed, to_unsigned


class SweepResult(NamedTuple):
    """The changes that one sweep made.

    Attributes:
        relative_change: The largest change of a value, relative to the magnitude of its terms.
        distance: The largest absolute change of a value.
        max_decrease: The largest decrease of a value.
        switch_count: The number of states whose choice changed.
    """

    relative_change: float
    distance: float
    max_decrease: float
    switch_count: int


@outlined_function
def initialize_proper_policy(
    component: ComponentMDP, state_count: int, values: Floats, choices: Indices
) -> bool:
    """Fill in `choices` with a proper policy, and `values` with an estimate of its values.

    Each pass is a sweep that treats a transition to a state without a value as a self-loop.

    Returns:
        Whether every state received a value within `INITIAL_POLICY_PASSES` passes.
    """
    for state in range(state_count):
        values[state] = np.nan
    for _ in range(INITIAL_POLICY_PASSES):
        pending_count = 0
        for state in range(state_count):
            if not np.isnan(values[state]):
                continue
            best_value = np.nan
            for choice in get_choice_range(component, state):
                total = component.mean_reward[choice]
                known_probability = component.exit_probability[choice]
                for outcome in get_outcome_range(component, choice):
                    next_value = values[component.next_state[outcome]]
                    probability = component.probability[outcome]
                    total += 0.0 if np.isnan(next_value) else probability * next_value
                    known_probability += 0.0 if np.isnan(next_value) else probability
                # The negated comparison is also true while `best_value` is NaN.
                if known_probability > 0 and not total / known_probability <= best_value:
                    best_value = total / known_probability
                    choices[state] = choice
            values[state] = best_value
            pending_count += to_signed(np.isnan(best_value))
        if not pending_count:
            return True
    return False


@inline_function
def run_sweep(
    component: ComponentMDP, state_count: int, values: Floats, choices: Indices, precision: float
) -> SweepResult:
    """Update `values` and `choices` by one sweep.

    A choice is replaced only if the relative improvement exceeds `precision / 4`, so that the
    policy does not alternate between tied choices.
    """
    relative_change = 0.0
    distance = 0.0
    max_decrease = 0.0
    switch_count = 0
    for state in range(state_count):
        choice_range = get_choice_range(component, state)
        current_choice = to_unsigned(choices[state])
        value, magnitude = compute_q_value(component, current_choice, values, 1.0)
        best_value = value
        best_choice = current_choice
        for index in range(choice_range.start + to_unsigned(1), choice_range.stop):
            choice = index - to_unsigned(index <= current_choice)  # skips it without a branch
            q_value = compute_q_value(component, choice, values, 1.0)[0]
            if q_value > best_value:
                best_value = q_value
                best_choice = choice
        scale = max(magnitude, abs(best_value), UNDERFLOW_THRESHOLD)
        if best_value - value > precision / 4 * scale:
            value = best_value
            choices[state] = best_choice
            switch_count += 1
        change = abs(value - values[state])
        max_decrease = max(max_decrease, values[state] - value)
        values[state] = value
        relative_change = max(relative_change, change / scale)
        distance = max(distance, change)
    return SweepResult(relative_change, distance, max_decrease, switch_count)


@inline_function
def mark_ties(
    component: ComponentMDP,
    state_count: int,
    values: Floats,
    choices: Indices,
    is_precise: bool,
    is_tied: Mask,
) -> bool:
    """Mark the choices that are as good as `choices`, and return whether any state has several.

    `is_tied` is indexed by the choices of the original MDP. Unless the values are precise, only
    `choices` are marked.
    """
    tied_count = 0
    for state in range(state_count):
        value, magnitude = compute_q_value(component, choices[state], values, 1.0)
        threshold = value - TIE_TOLERANCE * max(magnitude, UNDERFLOW_THRESHOLD)
        for choice in get_choice_range(component, state):
            is_tie = choice == choices[state] or (
                is_precise and compute_q_value(component, choice, values, 1.0)[0] >= threshold
            )
            is_tied[component.original_choice[choice]] = is_tie
            tied_count += to_signed(is_tie)
    return tied_count > state_count


@inline_function
def run_value_iteration(
    component: ComponentMDP,
    state_count: int,
    values: Floats,
    choices: Indices,
    precision: float,
    distances: Floats,
) -> tuple[bool, int]:
    """Sweep until the relative change is at most `precision`, or `len(distances)` times.

    After `WARMUP_SWEEPS` sweeps, the iteration also stops when it stalls.

    Returns:
        Whether the iteration converged, and the sweep count.
    """
    previous_distance = np.inf
    for iteration in range(len(distances)):
        sweep = run_sweep(component, state_count, values, choices, precision)
        distances[iteration] = max(distances[iteration], sweep.distance)
        has_converged = sweep.relative_change <= precision
        has_stalled = not sweep.distance < SWEEP_STALL_RATIO * previous_distance
        if has_converged or (iteration >= WARMUP_SWEEPS and has_stalled):
            return has_converged, iteration + 1
        previous_distance = sweep.distance
    return False, len(distances)
