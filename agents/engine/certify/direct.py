"""States whose value needs no solver, so that its error follows directly from the arithmetic."""

import numpy as np

from ..core.component_mdp import StateRange
from ..core.results import Candidate
from ..core.rounding import ADVANTAGE_EXTRA_TERMS, BOUND_SAFETY_FACTOR, EPS, UNDERFLOW_ERROR
from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range
from ..jit.decorators import inline_function
from ..jit.intrinsics import Index, to_signed, to_unsigned


@inline_function
def solve_deterministic_state(mdp: SparseMDP, state: Index, candidate: Candidate) -> bool:
    """Solve `state` if it has one undiscounted outcome, to a solved state. Return whether it does.

    Most states of protocol models do. The value is one addition, whose error is at most the smaller
    operand and at most half an ulp. The reward has the relative error of any sum over one outcome.
    """
    choice = mdp.choice_offsets[state]
    outcome = mdp.outcome_offsets[choice]
    if mdp.outcome_offsets[mdp.choice_offsets[state + to_unsigned(1)]] != outcome + 1:
        return False
    next_state = mdp.next_state[outcome]
    if next_state == state or mdp.discount < 1:
        return False
    reward = mdp.mean_reward[choice]
    value = reward + candidate.values[next_state]
    if not abs(value) < np.inf:
        return False
    candidate.values[state] = value
    candidate.choices[state] = choice
    if len(candidate.error):
        relative_error = (1 + ADVANTAGE_EXTRA_TERMS) * EPS + 2 * mdp.probability_error
        magnitude = abs(mdp.mean_abs_reward[choice])
        reward_error = relative_error * magnitude + min(magnitude, UNDERFLOW_ERROR)
        error = reward_error + min(EPS / 2 * abs(value), abs(reward)) + candidate.error[next_state]
        candidate.error[state] = BOUND_SAFETY_FACTOR * error
        candidate.scale[state] = max(abs(value), candidate.scale[next_state])
    if len(candidate.step_values):
        candidate.step_values[state] = candidate.step_values[next_state] - 1
        candidate.terminates[state] = candidate.terminates[next_state]
    return True


@inline_function
def solve_zero_component(mdp: SparseMDP, states: StateRange, candidate: Candidate) -> bool:
    """Solve `states` if every policy is equivalent: all reachable rewards are 0, and none ends.

    The error is then 0 without a proof by residuals. Return whether this applies.
    """
    for state in states.members:
        for choice in get_choice_range(mdp, state):
            if mdp.mean_abs_reward[choice] != 0:
                return False
            for outcome in get_outcome_range(mdp, choice):
                next_state = mdp.next_state[outcome]
                if to_signed(states.position[next_state]) < states.start and (
                    candidate.values[next_state] != 0
                    or not len(candidate.error)
                    or candidate.error[next_state] != 0
                    or (len(candidate.terminates) and candidate.terminates[next_state])
                ):
                    return False
    for state in states.members:
        candidate.choices[state] = mdp.choice_offsets[state]
        if len(candidate.is_tied):
            candidate.is_tied[mdp.choice_offsets[state]] = True
        set_zero_value(state, False, candidate)
    return True


@inline_function
def set_zero_value(state: int, terminates: bool, candidate: Candidate) -> None:
    """Record that `state` has the exact value 0, and that its steps are not counted."""
    candidate.values[state] = 0.0
    if len(candidate.error):
        candidate.error[state] = 0.0
        candidate.scale[state] = 0.0
    if len(candidate.step_values):
        candidate.step_values[state] = 0.0
        candidate.terminates[state] = terminates
