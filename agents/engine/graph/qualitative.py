"""Qualitative analyses within one component: which states can stay, and which can surely exit.

Both shrink the set `search.allowed` to a fixed point. They require `search.predecessors` to hold
the edges of at least the allowed choices.

Baier and Katoen (2008), Principles of Model Checking, section 10.6.
"""

from mdp_gym.utils.type_aliases import Indices

from ..core.component_mdp import ComponentMDP
from ..core.sparse_mdp import get_choice_range
from ..core.tuning import MAX_ALMOST_SURE_SEARCHES
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import to_signed
from .attractor import expand_attractor, get_predecessor_range
from .ordering import SearchWorkspace

INCONCLUSIVE = -1


@outlined_function
def find_safe_states(component: ComponentMDP, state_count: int, search: SearchWorkspace) -> int:
    """Find the states from which a policy can take only allowed choices, and return their count.

    Afterwards, `search.allowed` marks the choices of such policies, and `search.choice_counts` is
    nonzero for exactly those states.
    """
    unsafe_count = 0
    for state in range(state_count):
        choice_count = 0
        for choice in get_choice_range(component, state):
            choice_count += to_signed(search.allowed[choice])
        search.choice_counts[state] = choice_count
        if not choice_count:
            search.queue[unsafe_count] = state
            unsafe_count += 1
    return state_count - _remove_queued_states(search, unsafe_count)


@outlined_function
def find_almost_sure_states(
    component: ComponentMDP, state_count: int, search: SearchWorkspace, choices: Indices
) -> int:
    """Find the states from which allowed choices exit with probability 1.

    Afterwards, `search.reached` marks those states, `search.queue` lists them by their distance
    from the exits, `choices` holds such a policy, and `search.allowed` marks the choices that stay
    among those states.

    Returns:
        The count of those states, or `INCONCLUSIVE` after `MAX_ALMOST_SURE_SEARCHES` searches.
    """
    safe_count = find_safe_states(component, state_count, search)
    for _ in range(MAX_ALMOST_SURE_SEARCHES):
        for state in range(state_count):
            search.reached[state] = False
            for choice in get_choice_range(component, state):
                if component.exit_probability[choice] > 0 and search.allowed[choice]:
                    search.reached[state] = True
                    choices[state] = choice
        reached_count = expand_attractor(
            search.predecessors, search.allowed, state_count, search.reached, choices, search.queue
        )
        if reached_count == safe_count:
            return reached_count
        trapped_count = 0
        for state in range(state_count):
            if search.choice_counts[state] and not search.reached[state]:
                for choice in get_choice_range(component, state):
                    search.allowed[choice] = False
                search.choice_counts[state] = 0
                search.queue[trapped_count] = state
                trapped_count += 1
        safe_count -= _remove_queued_states(search, trapped_count)
    return INCONCLUSIVE


@inline_function
def _remove_queued_states(search: SearchWorkspace, tail: int) -> int:
    """Disallow the choices that enter `search.queue[:tail]`, and queue states left without one.

    Returns:
        The final length of the queue.
    """
    predecessors = search.predecessors
    head = 0
    while head < tail:
        for entry in get_predecessor_range(predecessors, search.queue[head]):
            choice = predecessors.choice[entry]
            if search.allowed[choice]:
                search.allowed[choice] = False
                source_state = predecessors.choice_state[choice]
                search.choice_counts[source_state] -= 1
                if not search.choice_counts[source_state]:
                    search.queue[tail] = source_state
                    tail += 1
        head += 1
    return tail
