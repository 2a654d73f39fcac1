"""Solve a component of one state in closed form.

Its self-loop is a geometric series:

v[s] = max over choices of
    (reward + discount * sum over t != s of probability * v[t]) / (1 - discount * P(t = s)).
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..core.backup import has_negative_reward
from ..core.results import Candidate, TieStatus
from ..core.rounding import TIE_TOLERANCE, UNDERFLOW_THRESHOLD
from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range
from ..core.tuning import MIN_STEP_VALUE
from ..jit.decorators import inline_function
from ..jit.intrinsics import Index, to_unsigned


@inline_function
def solve_state(mdp: SparseMDP, state: Index, candidate: Candidate) -> tuple[bool, TieStatus]:
    """Write the value and the choice of `state`, and break or mark its ties.

    Returns:
        Whether the value is finite, and the state of the ties.
    """
    choice_range = get_choice_range(mdp, state)
    best_value = -np.inf
    second_best_value = -np.inf
    best_choice = choice_range.start
    is_defined = True
    for choice in choice_range:
        value = _compute_self_loop_value(mdp, state, choice, candidate.values)
        second_best_value = max(second_best_value, min(value, best_value))
        is_defined = is_defined & (value < np.inf)
        if value > best_value:
            best_value = value
            best_choice = choice
    candidate.values[state] = best_value
    candidate.choices[state] = best_choice
    is_finite = is_defined and best_value > -np.inf

    scale = max(abs(best_value), abs(mdp.mean_abs_reward[best_choice]), UNDERFLOW_THRESHOLD)
    tie_threshold = best_value - TIE_TOLERANCE * scale
    has_ties = second_best_value >= tie_threshold
    if len(candidate.step_values):
        _select_fewest_steps(mdp, state, has_ties, tie_threshold, candidate)
        return is_finite, TieStatus.RESOLVED if has_ties else TieStatus.NONE
    if len(candidate.is_tied):
        candidate.is_tied[best_choice] = True
        if has_ties:
            for choice in choice_range:
                value = _compute_self_loop_value(mdp, state, choice, candidate.values)
                candidate.is_tied[choice] = value >= tie_threshold
    return is_finite, TieStatus.UNRESOLVED if has_ties and len(
        candidate.is_tied
    ) else TieStatus.NONE


@inline_function
def _select_fewest_steps(
    mdp: SparseMDP, state: Index, has_ties: bool, tie_threshold: float, candidate: Candidate
) -> None:
    """Select among the tied choices: first those that surely terminate, then the fewest steps."""
    choice_range = get_choice_range(mdp, state)
    if not has_ties:
        best_choice = to_unsigned(candidate.choices[state])
        choice_range = range(best_choice, best_choice + to_unsigned(1))
    best_step_value = -np.inf
    best_terminates = False
    for choice in choice_range:
        if (
            has_ties
            and _compute_self_loop_value(mdp, state, choice, candidate.values) < tie_threshold
        ):
            continue
        total = -1.0
        move_probability = 0.0
        terminates = True
        for outcome in get_outcome_range(mdp, choice):
            next_state = mdp.next_state[outcome]
            if next_state != state:
                total += mdp.probability[outcome] * candidate.step_values[next_state]
                move_probability += mdp.probability[outcome]
                terminates &= candidate.terminates[next_state]
        terminates &= move_probability > 0
        step_value = max(total / move_probability, MIN_STEP_VALUE) if move_probability else 0.0
        if terminates if terminates != best_terminates else step_value > best_step_value:
            best_step_value = step_value
            best_terminates = terminates
            candidate.choices[state] = choice
    candidate.step_values[state] = best_step_value
    candidate.terminates[state] = best_terminates


@inline_function
def _compute_self_loop_value(mdp: SparseMDP, state: Index, choice: Index, values: Floats) -> float:
    """Return the value of taking `choice` in `state` until another state is entered.

    A choice that never leaves `state` at discount 1 has the value -inf if its mean reward is
    negative, and 0 if all its rewards are 0. Any other needs end component analysis, and gives NaN.
    """
    total = 0.0
    exit_probability = 0.0
    for outcome in get_outcome_range(mdp, choice):
        if mdp.next_state[outcome] != state:
            total += mdp.probability[outcome] * values[mdp.next_state[outcome]]
            exit_probability += mdp.probability[outcome]
    exit_probability = (1 - mdp.discount) + mdp.discount * exit_probability
    if exit_probability == 0:
        if has_negative_reward(mdp, choice):
            return -np.inf
        return np.nan if mdp.mean_abs_reward[choice] else 0.0
    return float((mdp.mean_reward[choice] + mdp.discount * total) / exit_probability)
