"""Move approximate values outward until they are an inductive bound: Bellman(u) <= u.

This serves a component whose internal rewards are all 0. Error weights fail there if a tied policy
can stay for a very long time, or indefinitely.

A state that violates the inequality is raised slightly more than necessary, but never above its
largest next value. The values within such a region therefore become exactly equal, and the
inequality holds there regardless of how long a policy stays.

Only `certify.residual` decides whether the result is a bound.

Hartmanns and Kaminski (2020), Optimistic value iteration, CAV.
"""

import math

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.component_mdp import ComponentMDP, compute_exit_value_range
from ..core.parallel import ControlSlot
from ..core.rounding import (
    ADVANTAGE_EXTRA_TERMS,
    EPS,
    UNDERFLOW_ERROR,
    UNDERFLOW_THRESHOLD,
)
from ..core.sparse_mdp import get_choice_range, get_outcome_range
from ..core.tuning import (
    FULL_PRECISION,
    INDUCTIVE_BASE_ROUNDS,
    INDUCTIVE_ROUNDS_PER_ROOT_STATE,
    INDUCTIVE_SLACK_FRACTION,
    ROUNDS_PER_SLACK_DOUBLING,
)
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import Index, to_signed, to_unsigned
from .policy_rows import copy_policy_row, fill_policy_rows, get_policy_sweep_count
from .workspace import ComponentWorkspace


@outlined_function
def raise_until_inductive(
    state_count: int,
    initial_slack: float,
    gap: float,
    workspace: ComponentWorkspace,
    bounds: Floats,
    control: Indices,
) -> None:
    """Raise `bounds` until no choice exceeds them.

    Each raise overshoots by a relative slack, which grows from `initial_slack` to a limit that
    keeps the total increase within about `gap`. The policy in `workspace.iterate` is overwritten.
    For a lower bound, negate the rewards and the values of a policy.
    """
    component = workspace.component
    rows = workspace.policy_rows
    choices = workspace.iterate.choices
    max_value = compute_exit_value_range(component, state_count)[1]
    for state in range(state_count):
        bounds[state] = min(bounds[state], max_value)
        choices[state] = component.choice_offsets[state]
    fill_policy_rows(component, state_count, choices, rows)
    # More slack ends the iteration sooner where a policy stays long, but loosens the bound.
    max_slack = max(INDUCTIVE_SLACK_FRACTION * gap, FULL_PRECISION)
    slack = min(initial_slack, max_slack)
    extra_rounds = int(INDUCTIVE_ROUNDS_PER_ROOT_STATE * math.sqrt(state_count))
    for round_index in range(INDUCTIVE_BASE_ROUNDS + extra_rounds):
        if round_index % ROUNDS_PER_SLACK_DOUBLING == ROUNDS_PER_SLACK_DOUBLING - 1:
            slack = min(2 * slack, max_slack)
        is_inductive = True
        for state in range(state_count):
            if bounds[state] < max_value:
                is_inductive &= not _raise_state(state, slack, workspace, bounds)
        if is_inductive or control[ControlSlot.STOP]:
            return
        for _ in range(get_policy_sweep_count(round_index)):
            for state in range(to_unsigned(state_count)):
                if bounds[state] < max_value:
                    bounds[state] = _compute_raised_bound(rows, state, state, slack, bounds)[0]


@inline_function
def _raise_state(state: int, slack: float, workspace: ComponentWorkspace, bounds: Floats) -> bool:
    """Raise `bounds[state]` for all choices, select the best one, and return whether it rose."""
    component = workspace.component
    choices = workspace.iterate.choices
    previous_bound = bounds[state]
    bound = previous_bound
    max_residual = -math.inf
    best_choice = to_unsigned(choices[state])
    for choice in get_choice_range(component, state):
        raised_bound, residual = _compute_raised_bound(component, state, choice, slack, bounds)
        bound = max(bound, raised_bound)
        best_choice = choice if residual > max_residual else best_choice
        max_residual = max(max_residual, residual)
    if best_choice != choices[state]:
        choices[state] = best_choice
        copy_policy_row(component, best_choice, workspace.policy_rows, state)
    bounds[state] = bound
    return bool(bound > previous_bound)


@inline_function
def _compute_raised_bound(
    component: ComponentMDP, state: Index, choice: Index, slack: float, bounds: Floats
) -> tuple[float, float]:
    """Return the bound that `choice` requires of `state`, and its residual under `bounds`."""
    bound = bounds[state]
    reward = component.mean_reward[choice]
    exit_probability = component.exit_probability[choice]
    residual = reward - exit_probability * bound
    magnitude = abs(residual)
    max_next_bound = bound
    outcome_range = get_outcome_range(component, choice)
    for outcome in outcome_range:
        next_bound = bounds[component.next_state[outcome]]
        term = component.probability[outcome] * (next_bound - bound)
        residual += term
        magnitude += abs(term)
        max_next_bound = max(max_next_bound, next_bound)
    # Twice the rounding error that the proof charges, so that its own residual is negative too.
    term_count = to_signed(outcome_range.stop - outcome_range.start) + ADVANTAGE_EXTRA_TERMS
    residual += 2 * (term_count * EPS * magnitude + UNDERFLOW_ERROR)
    if residual <= 0:
        return bound, residual
    if exit_probability > 0:
        max_next_bound = max(max_next_bound, reward / exit_probability)
    raised_bound = bound + (residual + slack * abs(bound) + UNDERFLOW_THRESHOLD)
    return min(raised_bound, max_next_bound), residual
