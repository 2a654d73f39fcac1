"""Forward search: find the states that can be reached."""

from collections.abc import Callable, Iterator

import numpy as np

from mdp_gym.model import concatenate_ranges
from mdp_gym.utils.type_aliases import Indices, Mask

from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range
from ..jit.kernel import kernel


def find_reachable_states(mdp: SparseMDP, is_start: Mask, allowed: Mask | None = None) -> Mask:
    """Return the states that `allowed` choices may reach from `is_start`, including the starts.

    If `allowed` is None, all choices are allowed.
    """
    reached = is_start.copy()
    if allowed is None:
        allowed = mdp.mark_all_choices()
    _search_forward(mdp, allowed, reached, np.empty(len(reached), dtype=np.uint32))
    return reached


def iterate_reachable_states(
    mdp: SparseMDP, is_start: Mask, step_count: int, allowed: Callable[[int], Mask] | None = None
) -> Iterator[Mask]:
    """Yield the mask of the possible states after exactly 0, 1, ..., `step_count` steps.

    `allowed(step)` returns the mask of the choices that may be taken at that step.
    """
    reached = is_start
    yield reached
    for step in range(step_count):
        choices = _gather_ranges(mdp.choice_offsets, np.flatnonzero(reached))
        if allowed:
            choices = choices[allowed(step)[choices]]
        reached = np.zeros(len(reached), dtype=bool)
        reached[mdp.next_state[_gather_ranges(mdp.outcome_offsets, choices)]] = True
        yield reached


def _gather_ranges(offsets: Indices, rows: Indices) -> Indices:
    """Concatenate `range(offsets[row], offsets[row + 1])` for each of `rows`."""
    return concatenate_ranges(offsets[rows], offsets[rows + 1] - offsets[rows])


@kernel
def _search_forward(mdp: SparseMDP, allowed: Mask, reached: Mask, queue: Indices) -> None:
    head = 0
    tail = 0
    for state in range(len(reached)):
        if reached[state]:
            queue[tail] = state
            tail += 1
    while head < tail:
        for choice in get_choice_range(mdp, queue[head]):
            if allowed[choice]:
                for outcome in get_outcome_range(mdp, choice):
                    next_state = mdp.next_state[outcome]
                    if not reached[next_state]:
                        reached[next_state] = True
                        queue[tail] = next_state
                        tail += 1
        head += 1
