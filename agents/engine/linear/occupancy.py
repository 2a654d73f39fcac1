"""State occupancy: the expected discounted number of visits to each state.

It is the solution of `x = start + discount * transpose(P) x`.
"""

from collections.abc import Iterator

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.component_mdp import ComponentMDP
from ..core.rounding import UNDERFLOW_THRESHOLD
from ..core.sparse_mdp import NO_CHOICE, SparseMDP, compute_offsets, get_outcome_range
from ..core.tuning import (
    OCCUPANCY_PRECISION,
    OCCUPANCY_RESTARTS,
    PROPAGATION_OUTCOMES_PER_INTERRUPT_CHECK,
)
from ..graph.components import Components
from ..jit.decorators import inline_function
from ..jit.intrinsics import Index, to_unsigned
from ..jit.kernel import kernel
from .bicgstab import KrylovWorkspace
from .evaluation import evaluate_iteratively


def compute_finite_horizon_occupancy(
    mdp: SparseMDP, choices: Indices | None, start: Floats, horizon: int
) -> Floats:
    """Compute the occupancy of the first `horizon` steps from the distribution `start`.

    Args:
        mdp: The MDP.
        choices: The policy, with one row per step; the last row also applies to all later steps.
            None selects the only policy of a chain.
        start: The probability of each start state.
        horizon: The number of steps.

    Returns:
        For each row of the policy, the occupancy during the steps to which that row applies.
    """
    if choices is None:
        choices = mdp.get_first_choices()[None]
    occupancy = np.zeros((len(choices), len(start)))
    distributions = np.array([start, np.zeros_like(start)])
    for first_step, stop_step in _split_steps(mdp, horizon):
        if not _propagate_steps(mdp, choices, first_step, stop_step, distributions, occupancy):
            break
    return occupancy


def compute_distributions_by_step(
    mdp: SparseMDP, choices: Indices | None, start: Floats, horizon: int
) -> Floats:
    """Return the state distribution at steps 0 to `horizon` inclusive, times `discount**step`.

    Probability stays in terminal states. The arguments are as in
    `compute_finite_horizon_occupancy`.
    """
    if choices is None:
        choices = mdp.get_first_choices()[None]
    distributions = np.zeros((horizon + 1, len(start)))
    distributions[0] = start
    for first_step, stop_step in _split_steps(mdp, horizon):
        _fill_distributions(mdp, choices, first_step, stop_step, distributions)
    return distributions


def _split_steps(mdp: SparseMDP, horizon: int) -> Iterator[tuple[int, int]]:
    """Yield the first step and the stop step of each kernel call."""
    work_per_step = len(mdp.next_state) + mdp.num_states
    steps_per_call = PROPAGATION_OUTCOMES_PER_INTERRUPT_CHECK // work_per_step + 1
    for first_step in range(0, horizon, steps_per_call):
        yield first_step, min(first_step + steps_per_call, horizon)


@inline_function
def _add_flows(mdp: SparseMDP, choice: Index, mass: float, next_distribution: Floats) -> None:
    for outcome in get_outcome_range(mdp, choice):
        next_distribution[mdp.next_state[outcome]] += mdp.discount * mdp.probability[outcome] * mass


@kernel
def _fill_distributions(
    mdp: SparseMDP, choices: Indices, first_step: int, stop_step: int, distributions: Floats
) -> None:
    for step in range(first_step, stop_step):
        distribution = distributions[step]
        next_distribution = distributions[step + 1]
        step_choices = choices[min(step, len(choices) - 1)]
        for state in range(to_unsigned(len(distribution))):
            mass = distribution[state]
            if mass > UNDERFLOW_THRESHOLD:
                if step_choices[state] == NO_CHOICE:
                    next_distribution[state] += mdp.discount * mass
                else:
                    _add_flows(mdp, step_choices[state], mass, next_distribution)


@kernel
def _propagate_steps(
    mdp: SparseMDP,
    choices: Indices,
    first_step: int,
    stop_step: int,
    distributions: Floats,
    occupancy: Floats,
) -> bool:
    """Advance the two alternating `distributions`. Return False once no probability remains."""
    for step in range(first_step, stop_step):
        distribution = distributions[step % 2]
        next_distribution = distributions[1 - step % 2]
        row = min(step, len(choices) - 1)
        has_mass = False
        for state in range(to_unsigned(len(distribution))):
            mass = distribution[state]
            distribution[state] = 0.0
            choice = choices[row, state]
            if mass > UNDERFLOW_THRESHOLD and choice != NO_CHOICE:
                occupancy[row, state] += mass
                _add_flows(mdp, choice, mass, next_distribution)
                has_mass = True
        if not has_mass:
            return False
    return True


def estimate_occupancy(
    chain: SparseMDP, components: Components, start: Floats
) -> tuple[Floats, Floats]:
    """Approximate the infinite-horizon occupancy from `start` with the iterative solver.

    `chain` must be discounted, or terminate almost surely from every state.

    Returns:
        The occupancy of each state, and the absolute residual of its equation.
    """
    state_count = chain.num_states
    is_terminal = chain.is_terminal
    source_state = chain.compute_outcome_states()
    weights = chain.discount * chain.probability * (source_state != chain.next_state)
    move_probability = (
        1 - chain.discount + np.bincount(source_state, weights, state_count) + is_terminal
    )
    start = np.where(is_terminal, 0.0, start)

    # The unknowns are the inflows from other states, ordered so that most flow goes forward. Each
    # row also gets a diagonal entry of weight 0, since a row may not be empty.
    state_row = state_count - 1 - components.position.astype(np.int64)
    rows = np.r_[state_row[chain.next_state], state_row]
    columns = np.r_[state_row[source_state], state_row]
    jump_probability = weights / move_probability[source_state] * ~is_terminal[chain.next_state]
    entry_order = np.argsort(rows, kind="stable")
    identity = np.arange(state_count, dtype=np.uint32)
    system = ComponentMDP(
        choice_offsets=identity,
        outcome_offsets=compute_offsets(np.bincount(rows)),
        next_state=columns[entry_order].astype(np.uint32),
        probability=np.r_[jump_probability, np.zeros(state_count)][entry_order],
        mean_reward=start[components.order[::-1]],
        exit_probability=move_probability,
        original_choice=identity,
    )
    inflows = np.ones(state_count)
    krylov = KrylovWorkspace.allocate(state_count, len(rows) + 1)
    for _ in range(OCCUPANCY_RESTARTS):
        _improve_solution(system, inflows, krylov)

    occupancy = np.maximum(inflows[state_row], 0) / move_probability * ~is_terminal
    flows = weights * occupancy[source_state]
    implied_inflows = start + np.bincount(chain.next_state, flows, state_count) * ~is_terminal
    return occupancy, np.abs(implied_inflows - occupancy * move_probability)


@kernel
def _improve_solution(system: ComponentMDP, solution: Floats, krylov: KrylovWorkspace) -> None:
    evaluate_iteratively(
        system,
        len(solution),
        system.original_choice,
        solution,
        forcing_term=0.0,
        precision=OCCUPANCY_PRECISION,
        relaxation=0.0,
        krylov=krylov,
    )
