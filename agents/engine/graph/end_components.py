"""Maximal end components: state sets that some policy never leaves, and in which it visits all.

The algorithm decomposes the MDP into strongly connected components, removes the choices that leave
their component, and repeats (de Alfaro, 1997). On a long chain each pass would separate only one
component, so a bounded local search also starts from each state that lost a choice (as in
Chatterjee and Henzinger, 2011).
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Indices, Mask

from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range, restrict_choices
from ..core.tuning import (
    CLOSED_SET_BASE_EDGES,
    CLOSED_SET_FAILURE_WORK,
    CLOSED_SET_FALLBACK_EDGES,
    CLOSED_SET_INITIAL_STATES,
)
from ..jit.decorators import inline_function
from ..jit.intrinsics import to_signed
from ..jit.kernel import kernel
from .attractor import Predecessors, build_predecessors, get_predecessor_range
from .components import find_components


class EndComponents(NamedTuple):
    """The maximal end components of an MDP.

    Attributes:
        is_internal: For each choice, whether it belongs to an end component.
        label: The end component of each state. A state outside all of them has a unique label.
    """

    is_internal: Mask
    label: Indices


def find_end_components(mdp: SparseMDP, allowed: Mask) -> EndComponents:
    """Find the maximal end components that consist of `allowed` choices."""
    state_count = mdp.num_states
    outcome_count = len(mdp.next_state)
    mdp = mdp.drop_outcome_rewards()
    is_internal = allowed.copy()
    labels: Indices = np.empty(state_count, dtype=np.uint32)
    edge_budget = CLOSED_SET_BASE_EDGES + CLOSED_SET_INITIAL_STATES * outcome_count // state_count
    while is_internal.any():
        labels = find_components(restrict_choices(mdp, is_internal)).compute_labels()
        has_removed_choice = np.zeros(state_count, dtype=bool)
        _remove_exit_choices(mdp, labels, is_internal, has_removed_choice)
        if not (has_removed_choice.any() and is_internal.any()):
            break
        predecessors = build_predecessors(mdp, is_internal)
        visit_ids = np.zeros(state_count, dtype=np.int64)
        stack, queue = np.empty((2, state_count + 1), dtype=np.uint32)
        _prune_closed_sets(
            mdp, predecessors, is_internal, has_removed_choice, edge_budget, visit_ids, stack, queue
        )
        edge_budget = min(2 * edge_budget, outcome_count)
    unique_labels = np.arange(state_count, 2 * state_count, dtype=np.uint32)
    labels = np.where(mdp.mark_states_with(is_internal), labels, unique_labels)
    return EndComponents(is_internal, labels)


@kernel
def _remove_exit_choices(
    mdp: SparseMDP, labels: Indices, is_internal: Mask, has_removed_choice: Mask
) -> None:
    for state in range(len(labels)):
        for choice in get_choice_range(mdp, state):
            if is_internal[choice]:
                for outcome in get_outcome_range(mdp, choice):
                    is_internal[choice] &= labels[mdp.next_state[outcome]] == labels[state]
                has_removed_choice[state] |= not is_internal[choice]


@inline_function
def _find_closed_set(
    mdp: SparseMDP,
    is_internal: Mask,
    edge_budget: int,
    visit_ids: Indices,
    search_id: int,
    queue: Indices,
) -> int:
    """List the states that `queue[0]` reaches in `queue`, and set their `visit_ids` to `search_id`.

    Returns:
        The number of those states, or 0 if the search needs more than `edge_budget` edges.
    """
    visit_ids[queue[0]] = search_id
    head = 0
    tail = 1
    while head < tail:
        for choice in get_choice_range(mdp, queue[head]):
            if is_internal[choice]:
                for outcome in get_outcome_range(mdp, choice):
                    edge_budget -= 1
                    next_state = mdp.next_state[outcome]
                    if edge_budget < 0:
                        return 0
                    if visit_ids[next_state] != search_id:
                        visit_ids[next_state] = search_id
                        queue[tail] = next_state
                        tail += 1
        head += 1
    return tail


@kernel
def _prune_closed_sets(
    mdp: SparseMDP,
    predecessors: Predecessors,
    is_internal: Mask,
    is_pending: Mask,
    edge_budget: int,
    visit_ids: Indices,
    stack: Indices,
    queue: Indices,
) -> None:
    """Search for a closed set of at most `edge_budget` edges from each state in `is_pending`.

    A choice that enters a closed set from outside belongs to no end component. It is removed from
    `is_internal`, and its state becomes pending.
    """
    stack_size = 0
    search_id = 0
    for state in range(len(is_pending)):
        stack[stack_size] = state
        stack_size += to_signed(is_pending[state])
    failure_budget = CLOSED_SET_FAILURE_WORK * len(mdp.next_state)
    while stack_size:
        stack_size -= 1
        search_id += 1
        queue[0] = stack[stack_size]
        is_pending[stack[stack_size]] = False
        search_budget = edge_budget if failure_budget > 0 else CLOSED_SET_FALLBACK_EDGES
        set_size = _find_closed_set(mdp, is_internal, search_budget, visit_ids, search_id, queue)
        failure_budget -= edge_budget * (set_size == 0)
        for index in range(set_size):
            for entry in get_predecessor_range(predecessors, queue[index]):
                choice = predecessors.choice[entry]
                source_state = predecessors.choice_state[choice]
                if is_internal[choice] and visit_ids[source_state] != search_id:
                    is_internal[choice] = False
                    if not is_pending[source_state]:
                        is_pending[source_state] = True
                        stack[stack_size] = source_state
                        stack_size += 1
