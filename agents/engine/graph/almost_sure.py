"""Probability-1 analysis: find the choices from which a goal can be reached almost surely.

If each end component is collapsed to one state, no policy can avoid termination. A state is
therefore losing exactly if every exit of its end component may enter a losing state (Baier and
Katoen, 2008, Principles of Model Checking, section 10.6).
"""

import numpy as np

from mdp_gym.utils.type_aliases import Indices, Mask

from ..core.sparse_mdp import (
    SparseMDP,
    compute_offsets,
    get_choice_range,
    get_outcome_range,
)
from ..jit.intrinsics import to_signed
from ..jit.kernel import kernel
from .attractor import Predecessors, build_predecessors, compute_attractor, get_predecessor_range
from .end_components import find_end_components


def find_almost_sure_choices(mdp: SparseMDP, goal: Mask, allowed: Mask) -> Mask:
    """Return the `allowed` choices after which `goal` can be reached with probability 1."""
    predecessors = build_predecessors(mdp, allowed)
    is_winning = allowed.copy()
    # Single-state groups identify most losing states without a search for end components.
    singleton_offsets = np.arange(len(goal) + 1, dtype=np.uint32)
    states = singleton_offsets[:-1]
    is_losing = _remove_losing_choices(
        mdp,
        predecessors,
        goal,
        is_winning,
        labels=states,
        members=states,
        offsets=singleton_offsets,
    )
    reaches_goal, _ = compute_attractor(mdp, goal, is_winning)
    if not (reaches_goal | is_losing).all():
        labels = find_end_components(mdp, is_winning).label
        members = np.argsort(labels, kind="stable").astype(np.uint32)
        offsets = compute_offsets(np.bincount(labels))
        _remove_losing_choices(mdp, predecessors, goal, is_winning, labels, members, offsets)
    return is_winning


def _remove_losing_choices(
    mdp: SparseMDP,
    predecessors: Predecessors,
    goal: Mask,
    is_winning: Mask,
    labels: Indices,
    members: Indices,
    offsets: Indices,
) -> Mask:
    """Clear `is_winning` for the choices that may enter a losing group of states.

    Group k is `members[offsets[k] : offsets[k + 1]]`, and its states have the label k.

    Returns:
        The mask of the losing groups.
    """
    exit_counts = np.zeros(len(offsets) - 1, dtype=np.int64)
    exit_counts[labels[goal]] = len(is_winning) + 1  # too large to reach 0
    queue = np.empty_like(offsets)
    _propagate_losing_groups(
        mdp, predecessors, labels, members, offsets, exit_counts, is_winning, queue
    )
    return np.asarray(exit_counts <= 0)


@kernel
def _propagate_losing_groups(
    mdp: SparseMDP,
    predecessors: Predecessors,
    labels: Indices,
    members: Indices,
    offsets: Indices,
    exit_counts: Indices,
    is_winning: Mask,
    queue: Indices,
) -> None:
    for state in range(len(labels)):
        for choice in get_choice_range(mdp, state):
            if is_winning[choice]:
                is_exit = False
                for outcome in get_outcome_range(mdp, choice):
                    is_exit |= labels[mdp.next_state[outcome]] != labels[state]
                exit_counts[labels[state]] += is_exit
    head = 0
    tail = 0
    for group in range(len(exit_counts)):
        queue[tail] = group
        tail += to_signed(exit_counts[group] == 0)
    while head < tail:
        for index in range(offsets[queue[head]], offsets[queue[head] + 1]):
            for entry in get_predecessor_range(predecessors, members[index]):
                choice = predecessors.choice[entry]
                if is_winning[choice]:
                    is_winning[choice] = False
                    group = labels[predecessors.choice_state[choice]]
                    exit_counts[group] -= 1
                    queue[tail] = group
                    tail += to_signed(exit_counts[group] == 0)
        head += 1
