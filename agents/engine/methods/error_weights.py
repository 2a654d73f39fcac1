"""Compute the error weights of a solved component, which shape the certificate's error bound.

The error of a value is the sum of the Bellman residuals along the trajectory of a near-optimal
policy. The weights must therefore decrease in expectation under every near-optimal choice. Poor
weights make the bound large, but never unsound.

Bertsekas (2012), Dynamic Programming and Optimal Control II, chapter 3 (weighted sup norms).
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.backup import compute_q_value
from ..core.component_mdp import ComponentMDP, StateRange
from ..core.results import SolverStatus
from ..core.sparse_mdp import get_choice_range
from ..core.tuning import (
    FULL_PRECISION,
    LOOSEST_WEIGHT_PRECISION,
    MAX_CLOSED_FORM_STEPS,
    MAX_WEIGHT_SOLVES,
    MIN_BONUS_MAGNITUDE,
    RELATIVE_WEIGHT_BONUS,
    WEIGHT_ERROR_FRACTION,
)
from ..jit.decorators import inline_function
from .iteration import Scheme, run_to_convergence
from .workspace import ComponentWorkspace


@inline_function
def compute_error_weights(
    states: StateRange, scheme: Scheme, workspace: ComponentWorkspace, control: Indices
) -> bool:
    """Write `workspace.weights` for the solved `states`. This overwrites rewards and values.

    Returns:
        False if a cycle whose total reward is nearly 0 makes the weights unbounded.
    """
    component = workspace.component
    values = workspace.iterate.values
    choices = workspace.iterate.choices
    state_count = len(states.members)
    if not _compute_closed_form_weights(component, state_count, values):
        _set_residual_rewards(component, state_count, values, choices)
        precision = 1.0
        for _ in range(MAX_WEIGHT_SOLVES):
            required_precision = _compute_required_precision(
                component, state_count, values, choices
            )
            if required_precision > precision:
                break
            _add_rounding_margin(component, state_count, values)
            precision = max(required_precision / 10, FULL_PRECISION)
            status, _iteration_count = run_to_convergence(
                state_count, scheme, precision, workspace, workspace.auxiliary_distances, control
            )
            if status == SolverStatus.IMPROPER_POLICY:
                return False
    for row, state in enumerate(states.members):
        workspace.weights[state] = values[row]
    return True


@inline_function
def _compute_closed_form_weights(component: ComponentMDP, state_count: int, values: Floats) -> bool:
    """Replace `values` by error weights if a closed form applies, and return whether it does.

    The weights are constant if every choice can exit. They are the remaining cost if every choice
    has a cost.
    """
    choice_range = range(component.choice_offsets[state_count])
    min_exit_probability = 1.0
    for choice in choice_range:
        min_exit_probability = min(min_exit_probability, component.exit_probability[choice])
    if min_exit_probability * MAX_CLOSED_FORM_STEPS >= 1:
        for state in range(state_count):
            values[state] = 1.0
        return True

    upper_bound = -np.inf
    min_value = np.inf
    for state in range(state_count):
        upper_bound = max(upper_bound, values[state])
        min_value = min(min_value, values[state])
    for choice in choice_range:
        if component.exit_probability[choice] > 0:
            exit_value = component.mean_reward[choice] / component.exit_probability[choice]
            upper_bound = max(upper_bound, exit_value)
    upper_bound += max(abs(upper_bound), abs(min_value))
    for choice in choice_range:
        decrease = component.exit_probability[choice] * upper_bound - component.mean_reward[choice]
        if not decrease * MAX_CLOSED_FORM_STEPS > upper_bound - min_value:
            return False
    for state in range(state_count):
        values[state] = upper_bound - values[state]
    return True


@inline_function
def _set_residual_rewards(
    component: ComponentMDP,
    state_count: int,
    values: Floats,
    choices: Indices,
) -> None:
    """Replace each reward by its advantage plus a bonus, and reset `values` to match.

    The optimal values of the modified component are error weights.
    """
    for state in range(state_count):
        value = values[state]
        magnitude = compute_q_value(component, choices[state], values, 1.0)[1]
        bonus = RELATIVE_WEIGHT_BONUS * max(magnitude, abs(value), MIN_BONUS_MAGNITUDE)
        for choice in get_choice_range(component, state):
            advantage = compute_q_value(component, choice, values, 1.0)[0] - value
            residual = abs(advantage) if choice == choices[state] else advantage
            component.mean_reward[choice] = bonus + residual
    for state in range(state_count):
        values[state] = component.mean_reward[choices[state]]


@inline_function
def _compute_required_precision(
    component: ComponentMDP, state_count: int, weights: Floats, choices: Indices
) -> float:
    """Return the relative change below which `weights` decrease by about the bonus in each step."""
    precision = LOOSEST_WEIGHT_PRECISION
    for state in range(state_count):
        relative_reward = abs(component.mean_reward[choices[state]] / weights[state])
        precision = min(precision, WEIGHT_ERROR_FRACTION * relative_reward)
    return precision


@inline_function
def _add_rounding_margin(component: ComponentMDP, state_count: int, weights: Floats) -> None:
    """Increase each bonus so that it exceeds the rounding error of `weights`."""
    for state in range(state_count):
        for choice in get_choice_range(component, state):
            component.mean_reward[choice] += 4 * RELATIVE_WEIGHT_BONUS * weights[state]
