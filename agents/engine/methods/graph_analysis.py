"""Find the states of a component whose value follows from its graph alone.

A choice is *internal* if it cannot exit. The *exit value* of any other is the value of repeating it
until it exits: `mean_reward / exit_probability`. If no internal choice has a positive reward, then
no value exceeds the largest exit value or 0, whichever is greater. The states that attain this
bound form a *plateau*, even if reaching the exit takes 10^400 steps:

- those that can avoid all costs, if no exit value is positive;
- otherwise those from which zero-reward choices reach the best exits with probability 1.

For a reachability probability, these are the probability-0 and probability-1 analyses.
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Indices, Mask

from ..core.component_mdp import (
    ComponentMDP,
    StateRange,
    compute_exit_value_range,
    has_exit_value_from,
)
from ..core.results import Candidate
from ..core.rounding import TIE_TOLERANCE
from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range
from ..core.tuning import MAX_STATES_PER_PLATEAU_STATE, SMALL_COMPONENT_STATES
from ..graph.attractor import fill_predecessors
from ..graph.components import mark_remaining_components
from ..graph.ordering import SearchWorkspace, apply_search_order, is_nearly_acyclic
from ..graph.qualitative import find_almost_sure_states, find_safe_states
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import to_signed


class Structure(NamedTuple):
    """The result of `analyze_component`.

    Attributes:
        plateau_size: The state count of the plateau, or 0 if it is too small to solve separately.
        plateau_value: The value of those states.
        is_reachability: Whether there is no plateau, and there are internal choices, all of reward
            0. Each value is then an average of exit values, as a reachability probability is.
        is_uniform: Whether the plateau was found without extracting the component.
    """

    plateau_size: int
    plateau_value: float
    is_reachability: bool
    is_uniform: bool


@inline_function
def analyze_exits(mdp: SparseMDP, states: StateRange, candidate: Candidate) -> Structure:
    """Find out cheaply if all of `states` form a plateau, because every proper policy is optimal.

    That holds if all internal rewards are 0, and all exit values are equal and better than staying.
    The caller then selects a proper policy by tie-breaking, so that must be enabled or unnecessary.
    If the result is uniform, `candidate` has the values, the ties and arbitrary choices.
    """
    no_structure = Structure(0, 0.0, False, False)
    if mdp.discount < 1:
        return no_structure
    value = -np.inf
    is_chain = True
    for state in states.members:
        choice_range = get_choice_range(mdp, state)
        is_chain &= choice_range.stop - choice_range.start == 1
        for choice in choice_range:
            total = mdp.mean_reward[choice]
            exit_probability = 0.0
            leaves_state = False
            for outcome in get_outcome_range(mdp, choice):
                next_state = mdp.next_state[outcome]
                leaves_state |= next_state != state
                if to_signed(states.position[next_state]) < states.start:
                    total += mdp.probability[outcome] * candidate.values[next_state]
                    exit_probability += mdp.probability[outcome]
            if exit_probability > 0:
                exit_value = total / exit_probability
                if value > -np.inf and not abs(exit_value - value) <= TIE_TOLERANCE * abs(value):
                    return no_structure
                value = max(value, exit_value)
            elif mdp.mean_abs_reward[choice] != 0:
                return no_structure
            if len(candidate.is_tied):
                candidate.is_tied[choice] = leaves_state
    if not (abs(value) < np.inf and (is_chain or (value > 0 and len(candidate.step_values)))):
        return no_structure
    for state in states.members:
        candidate.values[state] = value
        candidate.choices[state] = mdp.choice_offsets[state]
    return Structure(len(states.members), value, False, True)


@inline_function
def analyze_component(
    component: ComponentMDP, state_count: int, search: SearchWorkspace, choices: Indices
) -> Structure:
    """Find the plateau and the reward structure of `component`.

    If there is a plateau, then `search.reached` marks its states, `search.allowed` the choices that
    keep its value, and `choices` holds a policy that attains it.
    """
    has_free_choice = False
    has_costly_choice = False
    for choice in range(component.choice_offsets[state_count]):
        if component.exit_probability[choice] == 0:
            if component.mean_reward[choice] > 0:
                return Structure(0, 0.0, False, False)
            has_free_choice |= component.mean_reward[choice] == 0
            has_costly_choice |= component.mean_reward[choice] < 0
    if not has_free_choice:
        return Structure(0, 0.0, False, False)

    best_value = compute_exit_value_range(component, state_count)[1]
    min_exit_value = best_value - TIE_TOLERANCE * abs(best_value)
    _allow_choices(component, state_count, min_exit_value, search.allowed)
    fill_predecessors(component, state_count, search.allowed, search.predecessors)
    if best_value <= 0:
        _allow_choices(component, state_count, 0.0, search.allowed)
        plateau_size = find_safe_states(component, state_count, search)
        if plateau_size:
            _select_safe_policy(component, state_count, search, choices)
            return Structure(plateau_size, 0.0, False, False)
        _allow_choices(component, state_count, min_exit_value, search.allowed)
    plateau_size = find_almost_sure_states(component, state_count, search, choices)
    if plateau_size * MAX_STATES_PER_PLATEAU_STATE >= state_count:
        return Structure(plateau_size, best_value, False, False)
    return Structure(0, 0.0, not has_costly_choice, False)


@inline_function
def split_plateau(
    component: ComponentMDP,
    states: StateRange,
    structure: Structure,
    search: SearchWorkspace,
    is_boundary: Mask,
) -> None:
    """Move the plateau to the start of `states`, and decompose the other states into components.

    Set `is_boundary` at the position of the first state of each of those components.
    """
    state_count = len(states.members)
    plateau_size = structure.plateau_size
    if (
        structure.plateau_value == 0
        or state_count <= SMALL_COMPONENT_STATES
        or is_nearly_acyclic(component, state_count)
    ):  # sweeps converge faster in the current order than in that of the backward search
        queue_length = 0
        for state in range(state_count):
            if search.reached[state]:
                search.queue[queue_length] = state
                queue_length += 1
    if plateau_size < state_count:
        order = search.queue[:state_count]
        mark_remaining_components(
            component, plateau_size, order, search.decomposition, is_boundary[states.start :]
        )
    apply_search_order(search.queue, states)


@outlined_function
def _allow_choices(
    component: ComponentMDP, state_count: int, min_exit_value: float, allowed: Mask
) -> None:
    """Allow the internal choices of reward 0, and the exit values of at least `min_exit_value`."""
    for choice in range(component.choice_offsets[state_count]):
        is_free = component.exit_probability[choice] == 0 and component.mean_reward[choice] == 0
        allowed[choice] = is_free or has_exit_value_from(component, choice, min_exit_value)


@inline_function
def _select_safe_policy(
    component: ComponentMDP, state_count: int, search: SearchWorkspace, choices: Indices
) -> None:
    for state in range(state_count):
        search.reached[state] = False
        for choice in get_choice_range(component, state):
            if search.allowed[choice] and not search.reached[state]:
                search.reached[state] = True
                choices[state] = choice
