"""Strongly connected components, in reverse topological order.

scipy's implementation does not guarantee an order, and always reads every edge.
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.model import expand_offsets
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..core.sparse_mdp import SparseMDP, Transitions, get_choice_range
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import to_signed, to_unsigned
from ..jit.kernel import kernel

_ASSIGNED = 2**31  # added to a final position during the search; exceeds every preorder number
_STACK_COUNT = 4
DECOMPOSITION_ROWS = 2 + _STACK_COUNT


class Components(NamedTuple):
    """The strongly connected components of an MDP. Each has edges only to itself and earlier ones.

    Attributes:
        order: The terminal states, followed by the states of each component.
        position: The inverse permutation of `order`.
        offsets: Component k is `order[offsets[k] : offsets[k + 1]]`.
        max_state_count: The largest number of states in a component.
        max_outcome_count: The largest number of outcomes in a component with several states.
    """

    order: Indices
    position: Indices
    offsets: Indices
    max_state_count: int
    max_outcome_count: int

    def compute_labels(self) -> Indices:
        """Return each state's component, numbered from 1. Terminal states have the label 0."""
        return expand_offsets(np.append(0, self.offsets))[self.position]


def find_components(mdp: SparseMDP) -> Components:
    """Decompose `mdp`. Within a component, the states are in depth-first postorder."""
    state_count = mdp.num_states
    buffer = np.empty((3, state_count + 1), dtype=np.uint32)
    order = buffer[0, :state_count]
    position = buffer[1, :state_count]
    offsets = buffer[2]
    stacks = np.empty((_STACK_COUNT, state_count), dtype=np.uint32)
    component_count, max_state_count, max_outcome_count = _decompose_mdp(
        mdp, order, position, offsets, stacks
    )
    return Components(
        order=order,
        position=position,
        offsets=offsets[: component_count + 1],
        max_state_count=max_state_count,
        max_outcome_count=max_outcome_count,
    )


@inline_function
def _assign_terminal_states(mdp: SparseMDP, order: Indices, number: Indices) -> int:
    """Put the terminal states first in `order`, mark the others unvisited, and return the count."""
    terminal_count = 0
    for state in range(len(order)):
        number[state] = 0
        if mdp.choice_offsets[state] == mdp.choice_offsets[state + 1]:
            number[state] = _ASSIGNED + terminal_count
            order[terminal_count] = state
            terminal_count += 1
    return terminal_count


@inline_function
def _compute_max_outcome_count(mdp: SparseMDP, order: Indices, offsets: Indices) -> int:
    max_count = 0
    for component in range(len(offsets) - 1):
        outcome_count = 0
        start = offsets[component]
        stop = offsets[component + 1]
        if stop > start + 1:
            for index in range(to_unsigned(start), to_unsigned(stop)):
                choice_range = get_choice_range(mdp, order[index])
                outcome_count += to_signed(
                    mdp.outcome_offsets[choice_range.stop] - mdp.outcome_offsets[choice_range.start]
                )
        max_count = max(max_count, outcome_count)
    return max_count


@outlined_function
def mark_remaining_components(
    graph: Transitions, solved_count: int, order: Indices, buffers: Indices, is_boundary: Mask
) -> None:
    """Decompose the states of `graph` that are not in `order[:solved_count]`, into `order`.

    Set `is_boundary` at the index in `order` at which each component starts. `buffers` needs
    `DECOMPOSITION_ROWS` rows of more than `len(order)` entries.
    """
    number = buffers[0]
    offsets = buffers[1]
    for state in range(len(order)):
        number[state] = 0
    for index in range(solved_count):
        number[order[index]] = _ASSIGNED + index
    component_count, _ = _search_components(
        graph, solved_count, order, number, offsets, buffers[2:]
    )
    for offset in offsets[:component_count]:
        is_boundary[offset] = True


@kernel
def _decompose_mdp(
    mdp: SparseMDP, order: Indices, position: Indices, offsets: Indices, stacks: Indices
) -> tuple[int, int, int]:
    """Fill in the arrays of `Components`, and return the component count and the two maxima."""
    terminal_count = _assign_terminal_states(mdp, order, position)
    component_count, max_state_count = _search_components(
        mdp, terminal_count, order, position, offsets, stacks
    )
    for state in range(len(order)):
        position[state] -= _ASSIGNED
    max_outcome_count = 0
    if max_state_count > 1:
        max_outcome_count = _compute_max_outcome_count(mdp, order, offsets[: component_count + 1])
    return component_count, max_state_count, max_outcome_count


@inline_function
def _search_components(
    mdp: Transitions,
    assigned_count: int,
    order: Indices,
    number: Indices,
    offsets: Indices,
    stacks: Indices,
) -> tuple[int, int]:
    """Run Gabow's path-based algorithm on the states after `order[:assigned_count]`.

    `number[state]` is 0 until the state is visited, its preorder number among the open states until
    its component is complete, and then `_ASSIGNED` plus its position in `order`.

    Returns:
        The component count, and the largest state count of a component.
    """
    path = stacks[0]
    next_outcome = stacks[1]  # for each state on the path, the edge at which to resume
    roots = stacks[2]  # the preorder numbers at which the tentative components begin
    finished = stacks[3]  # the open states in postorder
    offsets[0] = assigned_count
    component_count = 0
    max_state_count = 0
    open_count = 0
    root_count = 0
    finished_count = 0
    depth = 0
    for start_state in range(len(order) - 1, -1, -1):
        new_state = start_state if number[start_state] == 0 else -1
        while new_state >= 0 or depth:
            if new_state >= 0:
                open_count += 1
                path[to_unsigned(depth)] = new_state
                number[new_state] = open_count
                roots[to_unsigned(root_count)] = open_count
                first_choice = mdp.choice_offsets[new_state]
                next_outcome[to_unsigned(depth)] = mdp.outcome_offsets[first_choice]
                depth += 1
                root_count += 1
                new_state = -1
            top = to_unsigned(depth - 1)
            state = path[top]
            stop = mdp.outcome_offsets[mdp.choice_offsets[state + 1]]
            if root_count == 1 and assigned_count + open_count == len(order):
                # All remaining states form one component, so their other edges can be skipped.
                stop = next_outcome[top]
            for outcome in range(next_outcome[top], stop):
                successor_number = number[mdp.next_state[outcome]]
                if successor_number == 0:
                    new_state = to_signed(mdp.next_state[outcome])
                    next_outcome[top] = outcome + 1
                    break
                while successor_number < roots[to_unsigned(root_count - 1)]:
                    root_count -= 1
            if new_state >= 0:
                continue
            finished[to_unsigned(finished_count)] = state
            finished_count += 1
            depth -= 1
            if roots[to_unsigned(root_count - 1)] == number[state]:
                size = open_count + 1 - to_signed(number[state])
                for index in range(to_unsigned(finished_count - size), to_unsigned(finished_count)):
                    number[finished[index]] = _ASSIGNED + assigned_count
                    order[to_unsigned(assigned_count)] = finished[index]
                    assigned_count += 1
                root_count -= 1
                open_count = open_count - size
                finished_count = finished_count - size
                component_count += 1
                max_state_count = max(max_state_count, size)
                offsets[component_count] = assigned_count
    return component_count, max_state_count


def compute_reachable_scale(mdp: SparseMDP, components: Components, values: Floats) -> Floats:
    """Return for each state the largest absolute entry of `values` over its reachable states."""
    scale = np.abs(values)
    _propagate_scale(mdp, components, scale)
    return scale


@kernel
def _propagate_scale(mdp: SparseMDP, components: Components, scale: Floats) -> None:
    offsets = components.offsets
    for component in range(len(offsets) - 1):
        members = components.order[offsets[component] : offsets[component + 1]]
        max_scale = 0.0
        for state in members:
            start = mdp.outcome_offsets[mdp.choice_offsets[state]]
            stop = mdp.outcome_offsets[mdp.choice_offsets[state + 1]]
            for outcome in range(start, stop):
                max_scale = max(max_scale, scale[state], scale[mdp.next_state[outcome]])
        for state in members:
            scale[state] = max_scale
