"""Factorize the linear system of an entire chain once, and solve it for any right-hand side b.

    x = b + discount * P x,  with x = 0 in terminal states.

The components are eliminated one at a time, in state order or, if that causes too much fill, in a
minimum degree order.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csc_array, csr_array, eye_array
lazy from scipy.sparse.csgraph import reverse_cuthill_mckee
lazy from scipy.sparse.linalg import spilu

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.component_mdp import ComponentMDP
from ..core.sparse_mdp import SparseMDP
from ..core.tuning import (
    ELIMINATION_WORK_PER_INTERRUPT_CHECK,
    FACTORIZATION_BASE_WORK,
    FACTORIZATION_WORK_PER_OUTCOME,
    FILL_PER_OUTCOME,
    HUB_DEGREE_FACTOR,
    MAX_ELIMINATION_FILL,
    MAX_ELIMINATION_WORK,
    SMALL_BANDWIDTH_WORK_PER_OUTCOME,
)
from ..graph.components import Components
from ..jit.intrinsics import to_signed
from ..jit.kernel import kernel
from .gth_elimination import Factors, eliminate_row, substitute_back, substitute_forward

_NEGLIGIBLE_WEIGHT = 1e-30  # an off-diagonal entry that an incomplete factorization always drops


class Factorization(NamedTuple):
    """The factorized system of a chain.

    Attributes:
        factors: The triangular factors.
        order: The state of each row.
        rank: The row of each state.
        component_offsets: The first row of each component, followed by the row count. The rows of
            the terminal states precede the first component.
    """

    factors: Factors
    order: Indices
    rank: Indices
    component_offsets: Indices

    def solve(self, right_side: Floats) -> Floats:
        """Solve `x = right_side + discount * P x`, with x = 0 in terminal states."""
        x = right_side[self.order]
        x[: self.component_offsets[0]] = 0
        _solve_components(self.factors, self.component_offsets, x)
        return x[self.rank]

    def solve_transposed(self, right_side: Floats) -> Floats:
        """Solve `x = right_side + discount * transpose(P) x`, with x = 0 in terminal states."""
        x = right_side[self.order]
        _solve_components_transposed(self.factors, self.component_offsets, x)
        x[: self.component_offsets[0]] = 0
        return x[self.rank]

    def compute_max_expected_steps(self) -> float:
        """Return the largest expected discounted number of steps until termination."""
        return float(self.solve(np.ones(len(self.order))).max())


def factorize_chain(
    chain: SparseMDP, components: Components, exit_probability: float = 0.0
) -> Factorization | None:
    """Factorize the system of `chain`.

    Args:
        chain: An MDP with at most one choice per state.
        components: The components of any MDP that contains the edges of `chain`.
        exit_probability: An additional probability of termination at each step.

    Returns:
        The factorization, or None if it would exceed the limit on work or on memory.
    """
    system = ComponentMDP(
        choice_offsets=chain.choice_offsets,
        outcome_offsets=chain.outcome_offsets,
        next_state=chain.next_state,
        probability=chain.discount * chain.probability,
        mean_reward=chain.mean_reward,
        exit_probability=np.full(len(chain.mean_reward), 1 - chain.discount + exit_probability),
        original_choice=chain.choice_offsets,  # never read
    )
    work_budget = FACTORIZATION_WORK_PER_OUTCOME * len(chain.probability) + FACTORIZATION_BASE_WORK
    factorization = _factorize_in_order(system, components.order, components.offsets, work_budget)
    if factorization is None:
        order = compute_elimination_order(chain, components)
        factorization = _factorize_in_order(system, order, components.offsets, MAX_ELIMINATION_WORK)
    return factorization


def _factorize_in_order(
    system: ComponentMDP, order: Indices, component_offsets: Indices, work_budget: int
) -> Factorization | None:
    state_count = len(order)
    row = int(component_offsets[0])
    order = order.astype(np.uint32)
    rank = np.empty(state_count, dtype=np.uint32)
    rank[order] = np.arange(state_count)
    capacity = FILL_PER_OUTCOME * (len(system.probability) + state_count)
    factors = Factors.allocate(state_count, capacity)
    factors.row_offsets[: row + 1] = 0
    component_starts = np.repeat(
        np.append(0, component_offsets[:-1]), np.diff(component_offsets, prepend=0)
    )
    while row < state_count:
        call_budget = min(work_budget, ELIMINATION_WORK_PER_INTERRUPT_CHECK)
        row, work, is_full = _eliminate_rows(
            system, order, rank, component_starts, row, call_budget, factors
        )
        work_budget -= work
        is_out_of_memory = is_full and len(factors.weight) > MAX_ELIMINATION_FILL / 2
        if row < state_count and (work_budget < 0 or is_out_of_memory):
            return None
        if is_full:
            factors = factors._replace(
                column=np.concatenate([factors.column, np.empty_like(factors.column)]),
                weight=np.concatenate([factors.weight, np.empty_like(factors.weight)]),
            )
    return Factorization(factors, order, rank, component_offsets)


def has_small_bandwidth(mdp: SparseMDP, components: Components) -> bool:
    """Return whether the bandwidth in reverse Cuthill-McKee order makes elimination cheap.

    The cost of elimination is estimated as the cube of that bandwidth.
    """
    state_count = mdp.num_states
    labels = components.compute_labels()
    source_state = mdp.compute_outcome_states()
    is_internal = labels[source_state] == labels[mdp.next_state]
    rows = source_state[is_internal].astype(np.int32)
    columns = mdp.next_state[is_internal].astype(np.int32)
    shape = (state_count, state_count)
    pattern = csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape)
    position = np.argsort(reverse_cuthill_mckee(pattern))
    bandwidth = np.abs(position[rows] - position[columns]).max(initial=0)
    return float(bandwidth) ** 3 < SMALL_BANDWIDTH_WORK_PER_OUTCOME * len(mdp.next_state)


def compute_elimination_order(mdp: SparseMDP, components: Components) -> Indices:
    """Sort the states by component and, within each, in minimum degree order with hubs last."""
    state_count = mdp.num_states
    next_state = mdp.next_state
    labels = components.compute_labels()
    source_state = mdp.compute_outcome_states()
    degrees = np.bincount(np.r_[source_state, next_state], minlength=state_count)
    is_hub = degrees > HUB_DEGREE_FACTOR * state_count**0.5
    is_internal = labels[source_state] == labels[next_state]
    is_kept = is_internal & ~is_hub[source_state] & ~is_hub[next_state]
    rows = source_state[is_kept].astype(np.int32)
    columns = next_state[is_kept].astype(np.int32)
    weights = np.full(len(rows), _NEGLIGIBLE_WEIGHT)
    pattern = csc_array((weights, (rows, columns)), (state_count, state_count))
    # scipy exposes the order only through a factorization, so request one that drops all fill.
    incomplete_factors = spilu(
        csc_array(pattern + eye_array(state_count)),
        drop_tol=0.5,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        relax=1,
        panel_size=1,
        options={"SymmetricMode": True},
    )
    return np.lexsort((incomplete_factors.perm_c, is_hub, labels)).astype(np.uint32)


@kernel
def _eliminate_rows(
    system: ComponentMDP,
    order: Indices,
    rank: Indices,
    component_starts: Indices,
    first_row: int,
    work_budget: int,
    factors: Factors,
) -> tuple[int, int, bool]:
    """Eliminate rows from `first_row` on, until `work_budget` is exceeded or `factors` is full.

    Returns:
        The next row to eliminate, the work done, and whether `factors` is full.
    """
    total_work = 0
    for row in range(first_row, len(order)):
        choice = system.choice_offsets[order[row]]
        work = eliminate_row(system, choice, rank, row, component_starts[row], factors)
        if work < 0:
            return row, total_work, True
        total_work += work
        if total_work > work_budget:
            return row + 1, total_work, False
    return len(order), total_work, False


@kernel
def _solve_components(factors: Factors, component_offsets: Indices, x: Floats) -> None:
    for component in range(len(component_offsets) - 1):
        start = to_signed(component_offsets[component])
        stop = to_signed(component_offsets[component + 1])
        substitute_forward(factors, start, stop, x)
        substitute_back(factors, start, stop, x)


@kernel
def _solve_components_transposed(factors: Factors, component_offsets: Indices, x: Floats) -> None:
    for component in range(len(component_offsets) - 2, -1, -1):
        start = to_signed(component_offsets[component])
        stop = to_signed(component_offsets[component + 1])
        for row in range(start, stop):
            for entry in range(factors.upper_offsets[row], factors.row_offsets[row + 1]):
                x[factors.column[entry]] += factors.weight[entry] * x[row]
        for row in range(stop - 1, start - 1, -1):
            x[row] /= factors.pivot[row]
            for entry in range(factors.row_offsets[row], factors.upper_offsets[row]):
                x[factors.column[entry]] += factors.weight[entry] * x[row]
