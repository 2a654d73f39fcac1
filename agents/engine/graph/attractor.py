"""Backward search: find the states that may reach a goal, and the choices that lead there.

The inline functions accept both a full MDP and a single component.
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Indices, Mask

from ..core.sparse_mdp import NO_CHOICE, SparseMDP, Transitions, get_choice_range, get_outcome_range
from ..jit.decorators import inline_function
from ..jit.intrinsics import to_unsigned
from ..jit.kernel import kernel


class Predecessors(NamedTuple):
    """The reversed edges of an MDP.

    Attributes:
        offsets: The choices that may enter state t are `choice[offsets[t] : offsets[t + 1]]`.
        choice: The choice of each edge.
        choice_state: The source state of each choice.
    """

    offsets: Indices
    choice: Indices
    choice_state: Indices

    @classmethod
    def allocate(cls, state_count: int, outcome_count: int) -> Predecessors:
        """Return uninitialized buffers for an MDP of up to the given size."""
        return cls(
            offsets=np.empty(state_count + 2, dtype=np.uint32),
            choice=np.empty(outcome_count, dtype=np.uint32),
            choice_state=np.empty(outcome_count, dtype=np.uint32),
        )


def build_predecessors(mdp: SparseMDP, allowed: Mask) -> Predecessors:
    """Reverse the edges of the `allowed` choices."""
    predecessors = Predecessors.allocate(mdp.num_states, len(mdp.next_state))
    _fill_all_predecessors(mdp, allowed, predecessors)
    return predecessors


def compute_attractor(mdp: SparseMDP, goal: Mask, allowed: Mask) -> tuple[Mask, Indices]:
    """Find the states that reach `goal` with positive probability by `allowed` choices.

    Returns:
        The mask of those states, and a policy. In each of them outside `goal`, the policy takes a
        choice that may reduce the distance to `goal`. Elsewhere it is `NO_CHOICE`.
    """
    reached = goal.copy()
    choices = np.full(len(goal), NO_CHOICE)
    if goal.any():
        queue = np.empty_like(choices)
        _expand_full_attractor(build_predecessors(mdp, allowed), allowed, reached, choices, queue)
    return reached, choices


@inline_function
def fill_predecessors(
    mdp: Transitions, state_count: int, allowed: Mask, predecessors: Predecessors
) -> None:
    """Write the edges of the `allowed` choices to `predecessors`, by a counting sort."""
    offsets = predecessors.offsets
    one = to_unsigned(1)
    two = to_unsigned(2)
    for state in range(state_count + 2):
        offsets[state] = 0
    # Counts are shifted by two, so that `offsets[t + 1]` can be the insertion cursor of state t.
    for choice in range(to_unsigned(mdp.choice_offsets[state_count])):
        if allowed[choice]:
            for outcome in get_outcome_range(mdp, choice):
                offsets[mdp.next_state[outcome] + two] += 1
    for state in range(state_count):
        offsets[state + 2] += offsets[state + 1]
    for state in range(state_count):
        for choice in get_choice_range(mdp, state):
            predecessors.choice_state[choice] = state
            if allowed[choice]:
                for outcome in get_outcome_range(mdp, choice):
                    cursor = mdp.next_state[outcome] + one
                    predecessors.choice[offsets[cursor]] = choice
                    offsets[cursor] += 1


@inline_function
def get_predecessor_range(predecessors: Predecessors, state: int) -> range:
    """Return the indices into `predecessors.choice` of the edges that enter `state`."""
    offsets = predecessors.offsets
    return range(to_unsigned(offsets[state]), to_unsigned(offsets[state + to_unsigned(1)]))


@inline_function
def expand_attractor(
    predecessors: Predecessors,
    allowed: Mask,
    state_count: int,
    reached: Mask,
    choices: Indices,
    queue: Indices,
) -> int:
    """Expand `reached` breadth first along `allowed` choices, and write those to `choices`.

    Returns:
        The number of reached states. `queue` lists them in order of increasing distance.
    """
    head = 0
    tail = 0
    for state in range(state_count):
        if reached[state]:
            queue[tail] = state
            tail += 1
    while head < tail < state_count:
        for entry in get_predecessor_range(predecessors, queue[head]):
            source_state = predecessors.choice_state[predecessors.choice[entry]]
            if not reached[source_state] and allowed[predecessors.choice[entry]]:
                reached[source_state] = True
                choices[source_state] = predecessors.choice[entry]
                queue[tail] = source_state
                tail += 1
        head += 1
    return tail


@kernel
def _fill_all_predecessors(mdp: SparseMDP, allowed: Mask, predecessors: Predecessors) -> None:
    fill_predecessors(mdp, len(mdp.choice_offsets) - 1, allowed, predecessors)


@kernel
def _expand_full_attractor(
    predecessors: Predecessors, allowed: Mask, reached: Mask, choices: Indices, queue: Indices
) -> None:
    expand_attractor(predecessors, allowed, len(reached), reached, choices, queue)
