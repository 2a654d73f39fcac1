"""A policy's chain in breadth-first order from the start states, extracted on demand.

Self-loops are folded into the rows as in `ComponentMDP`, which leaves the values unchanged.
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.component_mdp import ComponentMDP
from ..core.rounding import (
    EPS,
    JUMP_CHAIN_EXTRA_TERMS,
    JUMP_CHAIN_TERMS_PER_OUTCOME,
    UNDERFLOW_THRESHOLD,
)
from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range
from ..jit.decorators import inline_function
from ..jit.intrinsics import Index, to_signed, to_unsigned

_UNDISCOVERED = np.uint32(2**32 - 1)


class JumpChain(NamedTuple):
    """The buffers of the search. Row k belongs to the k-th nonterminal state that it discovers.

    Attributes:
        rows: One choice for each extracted row. `next_state` holds rows, which may be discovered
            but not yet extracted. `choice_offsets` is the identity.
        abs_reward: The mean absolute reward of each row.
        relative_error: A bound on the relative error of each row's entries, and of a sum over them.
        start: The start probability of the first rows.
        order: The state of each row.
        rank: The row of each state.
        counts: The number of extracted rows, and the number of discovered rows.
    """

    rows: ComponentMDP
    abs_reward: Floats
    relative_error: Floats
    start: Floats
    order: Indices
    rank: Indices
    counts: Indices

    @classmethod
    def allocate(cls, mdp: SparseMDP, start: Floats) -> JumpChain:
        """Return the buffers for any policy of `mdp`, with the first rows set from `start`."""
        state_count = mdp.num_states
        start_states = np.flatnonzero((start > 0) & ~mdp.is_terminal[:-1])
        order = np.empty(state_count, dtype=np.uint32)
        order[: len(start_states)] = start_states
        return cls(
            rows=allocate_rows(state_count, len(mdp.next_state)),
            abs_reward=np.empty(state_count),
            relative_error=np.empty(state_count),
            start=start[start_states],
            order=order,
            rank=np.empty(state_count, dtype=np.uint32),
            counts=np.zeros(2, dtype=np.int64),
        )


class StartValue(NamedTuple):
    """The value from the start distribution, and a proven bound on its error."""

    value: float
    error_bound: float


def allocate_rows(row_count: int, entry_count: int) -> ComponentMDP:
    """Return the buffers of a chain, whose choice in row k is k."""
    rows = ComponentMDP.allocate(row_count, row_count, entry_count)
    rows.choice_offsets[:] = np.arange(row_count + 1)
    rows.outcome_offsets[0] = 0
    return rows


@inline_function
def restart_search(chain: JumpChain) -> None:
    """Discard all rows, so that only the start states are discovered."""
    for state in range(len(chain.rank)):
        chain.rank[state] = _UNDISCOVERED
    for row in range(len(chain.start)):
        chain.rank[chain.order[row]] = row
    chain.counts[0] = 0
    chain.counts[1] = len(chain.start)


@inline_function
def extract_rows(
    mdp: SparseMDP, choice_probabilities: Floats, row_limit: int, chain: JumpChain
) -> None:
    """Continue the search until `chain` has `row_limit` rows, or all reachable ones."""
    while chain.counts[0] < min(row_limit, chain.counts[1]):
        _extract_row(mdp, choice_probabilities, to_unsigned(chain.counts[0]), chain)
        chain.counts[0] += 1


@inline_function
def _extract_row(
    mdp: SparseMDP, choice_probabilities: Floats, row: Index, chain: JumpChain
) -> None:
    rows = chain.rows
    state = chain.order[row]
    first_entry = to_unsigned(rows.outcome_offsets[row])
    stop_entry = first_entry
    reward = 0.0
    abs_reward = 0.0
    exit_probability = 1 - mdp.discount
    internal_probability = 0.0
    outcome_count = 0
    may_underflow = False
    for choice in get_choice_range(mdp, state):
        choice_probability = choice_probabilities[choice]
        if choice_probability == 0:
            continue
        reward += choice_probability * mdp.mean_reward[choice]
        abs_reward += choice_probability * abs(mdp.mean_abs_reward[choice])
        for outcome in get_outcome_range(mdp, choice):
            outcome_count += 1
            next_state = mdp.next_state[outcome]
            weight = mdp.discount * choice_probability * mdp.probability[outcome]
            may_underflow |= weight < UNDERFLOW_THRESHOLD and mdp.discount > 0
            if mdp.choice_offsets[next_state] == mdp.choice_offsets[next_state + 1]:
                exit_probability += weight
            elif next_state != state:
                if chain.rank[next_state] == _UNDISCOVERED:
                    chain.rank[next_state] = chain.counts[1]
                    chain.order[chain.counts[1]] = next_state
                    chain.counts[1] += 1
                rows.next_state[stop_entry] = chain.rank[next_state]
                rows.probability[stop_entry] = weight
                stop_entry += to_unsigned(1)
                internal_probability += weight
    move_probability = np.float64(exit_probability + internal_probability)
    for entry in range(first_entry, stop_entry):
        rows.probability[entry] /= move_probability
    rows.outcome_offsets[to_signed(row) + 1] = stop_entry
    rows.mean_reward[row] = reward / move_probability
    rows.exit_probability[row] = exit_probability / move_probability
    chain.abs_reward[row] = abs_reward / move_probability
    term_count = JUMP_CHAIN_TERMS_PER_OUTCOME * outcome_count + JUMP_CHAIN_EXTRA_TERMS
    chain.relative_error[row] = np.inf if may_underflow else term_count * EPS
