"""Searches within one component: order its states, and test whether a policy is proper.

If the states are ordered by their distance from the exits, one sweep propagates the exit values
through the entire component, and the transition matrix of a policy is nearly triangular.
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
from ..core.rounding import TIE_TOLERANCE
from ..core.sparse_mdp import get_choice_range, get_outcome_range
from ..core.tuning import NEARLY_ACYCLIC_EDGE_FRACTION, PROPER_POLICY_PASSES
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import to_signed
from .attractor import Predecessors, expand_attractor, fill_predecessors
from .components import DECOMPOSITION_ROWS


class SearchWorkspace(NamedTuple):
    """The buffers of a backward search.

    Attributes:
        predecessors: The reversed edges of the allowed choices.
        allowed: For each choice, whether the search may use it.
        reached: For each state, whether the search has reached it.
        queue: The reached states, in order of increasing distance.
        choice_counts: For each state, the number of its allowed choices.
        decomposition: The buffers of `mark_remaining_components`.
    """

    predecessors: Predecessors
    allowed: Mask
    reached: Mask
    queue: Indices
    choice_counts: Indices
    decomposition: Indices

    @classmethod
    def allocate(cls, state_count: int, outcome_count: int) -> SearchWorkspace:
        """Return uninitialized buffers for components of up to the given size."""
        return cls(
            predecessors=Predecessors.allocate(state_count, outcome_count),
            allowed=np.empty(outcome_count, dtype=bool),
            reached=np.empty(state_count, dtype=bool),
            queue=np.empty(state_count, dtype=np.uint32),
            choice_counts=np.empty(state_count, dtype=np.uint32),
            decomposition=np.empty((DECOMPOSITION_ROWS, state_count + 1), dtype=np.uint32),
        )


@inline_function
def is_nearly_acyclic(component: ComponentMDP, state_count: int) -> bool:
    """Return whether only a small fraction of the edges lead to states of higher index."""
    forward_count = 0
    for state in range(state_count):
        start = component.outcome_offsets[component.choice_offsets[state]]
        stop = component.outcome_offsets[component.choice_offsets[state + 1]]
        for outcome in range(start, stop):
            forward_count += to_signed(component.next_state[outcome] > state)
    edge_count = component.outcome_offsets[component.choice_offsets[state_count]]
    return bool(forward_count <= NEARLY_ACYCLIC_EDGE_FRACTION * edge_count)


@inline_function
def _mark_best_exits(component: ComponentMDP, state_count: int, has_best_exit: Mask) -> None:
    """Set `has_best_exit` for each state: whether one of its choices has the largest exit value."""
    best_value = compute_exit_value_range(component, state_count)[1]
    min_value = best_value - TIE_TOLERANCE * abs(best_value)
    for state in range(state_count):
        has_best_exit[state] = False
        for choice in get_choice_range(component, state):
            has_best_exit[state] |= has_exit_value_from(component, choice, min_value)


@inline_function
def order_from_exits(
    component: ComponentMDP,
    state_count: int,
    use_all_exits: bool,
    search: SearchWorkspace,
    choices: Indices,
) -> bool:
    """List the states in `search.queue` by their distance from the best exits, or from all exits.

    Returns:
        Whether every state can reach one of those exits.
    """
    _mark_best_exits(component, state_count, search.reached)
    for state in range(state_count):
        for choice in get_choice_range(component, state):
            search.allowed[choice] = True
            search.reached[state] |= use_all_exits and component.exit_probability[choice] > 0
    return _search_backward(component, state_count, search, choices)


@outlined_function
def _search_backward(
    component: ComponentMDP, state_count: int, search: SearchWorkspace, choices: Indices
) -> bool:
    """Expand `search.reached` along `search.allowed`, and write the choice of each new state.

    Returns:
        Whether the search reached every state.
    """
    fill_predecessors(component, state_count, search.allowed, search.predecessors)
    reached_count = expand_attractor(
        search.predecessors, search.allowed, state_count, search.reached, choices, search.queue
    )
    return reached_count == state_count


@inline_function
def apply_search_order(queue: Indices, states: StateRange) -> None:
    """Permute `states` by `queue`, which is overwritten."""
    members = states.members
    for row in range(len(members)):
        state = members[queue[row]]
        states.position[state] = states.start + row
        queue[row] = state
    for row in range(len(members)):
        members[row] = queue[row]


@inline_function
def is_proper_policy(
    component: ComponentMDP, state_count: int, choices: Indices, search: SearchWorkspace
) -> bool:
    """Return whether the policy `choices` leaves the component almost surely from every state.

    Afterwards, `search.reached` marks the states from which it leaves with positive probability.
    """
    reached = search.reached
    for state in range(state_count):
        reached[state] = component.exit_probability[choices[state]] > 0
    for _ in range(PROPER_POLICY_PASSES):
        reached_count = 0
        for state in range(state_count):
            if not reached[state]:
                may_exit = False
                for outcome in get_outcome_range(component, choices[state]):
                    may_exit |= reached[component.next_state[outcome]]
                reached[state] = may_exit
            reached_count += to_signed(reached[state])
        if reached_count == state_count:
            return True
    for state in range(state_count):
        for choice in get_choice_range(component, state):
            search.allowed[choice] = choice == choices[state] and not reached[state]
    return _search_backward(component, state_count, search, choices)
