"""Evaluate a policy in one component: by elimination if that is cheap, and else iteratively."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.backup import compute_q_value
from ..core.component_mdp import ComponentMDP
from ..core.rounding import UNDERFLOW_THRESHOLD
from ..core.sparse_mdp import get_outcome_range
from ..core.tuning import (
    ALWAYS_ELIMINATE_MAX_STATES,
    BASE_FILL,
    EVALUATION_BASE_WORK,
    EVALUATION_WORK_PER_OUTCOME,
    FILL_PER_OUTCOME,
    FILL_PER_STATE,
    ILU_RELAXATION,
    KRYLOV_BASE_ITERATIONS,
    KRYLOV_MAX_TARGET_RATIO,
    KRYLOV_MIN_TARGET_RATIO,
    KRYLOV_PRECISION_FRACTION,
    LOW_EXIT_PROBABILITY,
    MAX_ELIMINATION_FILL,
    MAX_ELIMINATION_WORK,
    MAX_RESIDUAL_TO_COST_RATIO,
    REORDERED_FILL_PER_OUTCOME,
)
from ..jit.decorators import inline_function, outlined_function
from ..jit.intrinsics import to_signed
from .bicgstab import KrylovWorkspace, build_preconditioner, run_bicgstab
from .gth_elimination import Factors, eliminate_row, substitute_back, substitute_forward


class LinearSolverKind(IntEnum):
    """The linear solvers, in the order in which they are tried."""

    FORWARD = 0  # elimination in state order
    REORDERED = 1  # elimination in a fill-reducing order
    ITERATIVE = 2  # BiCGSTAB
    NO_SOLVER = 3  # all have failed


# Kernels iterate over the kinds and store them in an array, so they use the plain integers.
FORWARD, REORDERED, ITERATIVE, NO_SOLVER = map(int, LinearSolverKind)


class EvaluationWorkspace(NamedTuple):
    """The buffers of policy evaluation.

    Attributes:
        factors: The most recent factorization.
        rank: The row of each state in `factors`.
        order: The state of each row in `factors`.
        elimination_rank: The row of each state in a fill-reducing order. Empty if none is known.
        krylov: The buffers of the iterative solver.
        factored: The cache key of `factors`: the solver kind, followed by the policy's choices.
            The kind is `NO_SOLVER` if `factors` is invalid.
    """

    factors: Factors
    rank: Indices
    order: Indices
    elimination_rank: Indices
    krylov: KrylovWorkspace
    factored: Indices

    @classmethod
    def allocate(
        cls, state_count: int, outcome_count: int, has_elimination_order: bool
    ) -> EvaluationWorkspace:
        """Return uninitialized buffers for components of up to the given size."""
        fill_per_outcome = REORDERED_FILL_PER_OUTCOME if has_elimination_order else FILL_PER_OUTCOME
        fill = fill_per_outcome * outcome_count + FILL_PER_STATE * state_count + BASE_FILL
        return cls(
            factors=Factors.allocate(state_count, min(fill, MAX_ELIMINATION_FILL)),
            rank=np.empty(state_count, dtype=np.uint32),
            order=np.empty(state_count, dtype=np.uint32),
            elimination_rank=np.empty(state_count if has_elimination_order else 0, dtype=np.uint32),
            krylov=KrylovWorkspace.allocate(state_count, outcome_count + 1),
            factored=np.empty(state_count + 1, dtype=np.uint32),
        )


@outlined_function
def evaluate_component_policy(
    component: ComponentMDP,
    state_count: int,
    choices: Indices,
    values: Floats,
    first_kind: int,
    forcing_term: float,
    precision: float,
    workspace: EvaluationWorkspace,
) -> int:
    """Update `values` to those of the policy `choices`, trying the solvers from `first_kind` on.

    `forcing_term` and `precision` are passed to `evaluate_iteratively`.

    Returns:
        The `LinearSolverKind` that succeeded, or `NO_SOLVER`.
    """
    cached_kind = to_signed(workspace.factored[0])
    for state in range(state_count if cached_kind != NO_SOLVER else 0):
        cached_kind = cached_kind if workspace.factored[state + 1] == choices[state] else NO_SOLVER
    for kind in range(first_kind if cached_kind == NO_SOLVER else cached_kind, NO_SOLVER):
        if kind <= REORDERED:
            if kind == cached_kind or factorize_policy(
                component, state_count, choices, kind, workspace
            ):
                _solve_factorized_policy(component, state_count, choices, values, workspace)
                return kind
        elif evaluate_iteratively(
            component,
            state_count,
            choices,
            values,
            forcing_term,
            precision,
            ILU_RELAXATION,
            workspace.krylov,
        ):
            return kind
    return NO_SOLVER


@outlined_function
def factorize_policy(
    component: ComponentMDP,
    state_count: int,
    choices: Indices,
    kind: int,
    workspace: EvaluationWorkspace,
) -> bool:
    """Fill `workspace.factors`. Return False if the order is unknown or a limit is exceeded."""
    factors = workspace.factors
    rank = workspace.rank
    order = workspace.order
    workspace.factored[0] = NO_SOLVER
    if kind == REORDERED and not len(workspace.elimination_rank):
        return False
    for state in range(state_count):
        rank[state] = state if kind == FORWARD else to_signed(workspace.elimination_rank[state])
        order[rank[state]] = state
        workspace.factored[state + 1] = choices[state]
    must_eliminate = kind == REORDERED or state_count <= ALWAYS_ELIMINATE_MAX_STATES
    work_budget = MAX_ELIMINATION_WORK if must_eliminate else EVALUATION_BASE_WORK
    factors.row_offsets[0] = 0
    for row in range(state_count):
        choice = choices[order[row]]
        work = eliminate_row(component, choice, rank, row, 0, factors)
        outcome_range = get_outcome_range(component, choice)
        outcome_count = to_signed(outcome_range.stop - outcome_range.start)
        work_budget += EVALUATION_WORK_PER_OUTCOME * outcome_count - work
        if work < 0 or work_budget < 0:
            return False
    workspace.factored[0] = kind
    return True


@inline_function
def _solve_factorized_policy(
    component: ComponentMDP,
    state_count: int,
    choices: Indices,
    values: Floats,
    workspace: EvaluationWorkspace,
) -> None:
    x = workspace.krylov.solution
    rank = workspace.rank
    for state in range(state_count):
        x[rank[state]] = component.mean_reward[choices[state]]
    substitute_forward(workspace.factors, 0, state_count, x)
    substitute_back(workspace.factors, 0, state_count, x)
    for state in range(state_count):
        values[state] = x[rank[state]]


@inline_function
def evaluate_iteratively(
    component: ComponentMDP,
    state_count: int,
    choices: Indices,
    values: Floats,
    forcing_term: float,
    precision: float,
    relaxation: float,
    krylov: KrylovWorkspace,
) -> bool:
    """Improve `values` for the policy `choices` by one BiCGSTAB solve.

    The target is a residual of `forcing_term` times the initial one, or of `precision` relative to
    each value, whichever is larger.

    Returns:
        Whether the solve met its target, or at least the ratio in `krylov.limits`.
    """
    max_residual = 0.0
    for state in range(state_count):
        choice = choices[state]
        q_value, magnitude = compute_q_value(component, choice, values, 1.0)
        residual = q_value - values[state]
        weight = 1 / max(magnitude, abs(values[state]), UNDERFLOW_THRESHOLD)
        krylov.residual[state] = residual
        krylov.residual_weights[state] = weight
        max_residual = max(max_residual, abs(residual) * weight)
        # A residual as large as the step cost could make a cycle appear to have zero cost.
        cost = abs(component.mean_reward[choice])
        if cost > 0 and component.exit_probability[choice] < LOW_EXIT_PROBABILITY:
            forcing_term = min(forcing_term, MAX_RESIDUAL_TO_COST_RATIO * cost / abs(residual))
    if max_residual <= precision / 2:
        return True
    entry_counts = build_preconditioner(component, state_count, choices, relaxation, krylov)
    precision_ratio = KRYLOV_PRECISION_FRACTION * precision / max_residual
    target_ratio = min(
        max(forcing_term, precision_ratio, KRYLOV_MIN_TARGET_RATIO), KRYLOV_MAX_TARGET_RATIO
    )
    max_iterations = int(min(KRYLOV_BASE_ITERATIONS + np.sqrt(state_count) / 2, krylov.limits[0]))
    achieved_ratio = run_bicgstab(krylov, state_count, entry_counts, target_ratio, max_iterations)
    if achieved_ratio < 1:
        for state in range(state_count):
            values[state] += krylov.solution[state]
    return achieved_ratio <= max(target_ratio, krylov.limits[1])
