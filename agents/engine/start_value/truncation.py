"""Evaluate a discounted chain on a region around the start, which grows until it suffices.

Let x estimate the expected number of arrivals in each state, with x = 0 outside the region, and let

    residual = start + transpose(P) x - x.

Since `rewards = values - P values`, the start value is exactly `x . rewards + residual . values`.
The error of `x . rewards` is therefore at most the residual's 1-norm times the largest |value|,
however x was computed. Outside the region, the residual is the probability of escaping from it.
"""

import math
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..core.component_mdp import ComponentMDP
from ..core.rounding import BOUND_SAFETY_FACTOR, EPS, UNDERFLOW_THRESHOLD
from ..core.sparse_mdp import SparseMDP, get_outcome_range
from ..core.tuning import (
    KRYLOV_BASE_ITERATIONS,
    KRYLOV_PRECISION_FRACTION,
    MAX_REGION_FRACTION,
    MAX_REGION_GROWTH,
    MIN_REGION_GROWTH,
    SMALL_CHAIN_STATES,
)
from ..jit.decorators import inline_function
from ..jit.intrinsics import to_signed
from ..jit.kernel import kernel
from ..linear.bicgstab import KrylovWorkspace, build_preconditioner, run_bicgstab
from .jump_chain import JumpChain, StartValue, allocate_rows, extract_rows


class _Estimate(NamedTuple):
    """The value on one region, and the terms of its error bound.

    Attributes:
        value: The estimate of the start value.
        value_error: The rounding error of that sum.
        inner_residual: The 1-norm of the residual in the region.
        escape_probability: The 1-norm of the residual outside the region.
        residual_error: The rounding error of both norms.
    """

    value: float
    value_error: float
    inner_residual: float
    escape_probability: float
    residual_error: float


def bound_absolute_values(mdp: SparseMDP) -> float:
    """Return an upper bound on |value| for every state and policy of a discounted `mdp`.

    It is the total reward of repeating the most rewarding choice until that terminates.
    """
    terminating_probability = mdp.probability * mdp.is_terminal[mdp.next_state]
    termination_probability = np.add.reduceat(terminating_probability, mdp.outcome_offsets[:-1])
    exit_probability = 1 - mdp.discount + mdp.discount * termination_probability
    with np.errstate(over="ignore"):
        totals = np.abs(mdp.mean_abs_reward) / exit_probability
    return BOUND_SAFETY_FACTOR * float(totals.max(initial=UNDERFLOW_THRESHOLD))


def evaluate_near_start(
    mdp: SparseMDP,
    choice_probabilities: Floats,
    chain: JumpChain,
    max_abs_value: float,
    tolerance: float,
) -> StartValue | None:
    """Continue the search in `chain` until the start value has the relative error `tolerance`.

    Returns:
        None as soon as that appears to be impossible, or to need a large part of the states.
    """
    arrivals = np.zeros(mdp.num_states)
    row_limit = SMALL_CHAIN_STATES
    max_row_count = MAX_REGION_FRACTION * mdp.num_states
    target_residual = tolerance
    required_row_count = float(row_limit)
    while required_row_count <= max_row_count:
        estimate = _solve_region(
            mdp, choice_probabilities, row_limit, chain, target_residual, arrivals
        )
        residual = estimate.inner_residual + estimate.escape_probability + estimate.residual_error
        error_bound = BOUND_SAFETY_FACTOR * (residual * max_abs_value + estimate.value_error)
        if error_bound <= tolerance * abs(estimate.value) < math.inf:
            return StartValue(estimate.value, error_bound)
        max_target = tolerance * (abs(estimate.value) + error_bound) / max_abs_value
        has_converged = estimate.inner_residual <= max(target_residual, estimate.escape_probability)
        if not (has_converged and estimate.residual_error < max_target):
            return None
        target_residual = max(
            tolerance * abs(estimate.value) / max_abs_value, estimate.residual_error
        )
        # The escape probability decays exponentially in the radius. A path needs the fewest rows
        # for a given radius, and a plane needs their square.
        radius_ratio = math.log(target_residual) / math.log(min(residual, 1 - EPS))
        required_row_count = row_limit * max(radius_ratio, MIN_REGION_GROWTH)
        growth = min(max(radius_ratio**2, MIN_REGION_GROWTH), MAX_REGION_GROWTH)
        row_limit = int(min(growth * row_limit, max_row_count))
    return None


def _solve_region(
    mdp: SparseMDP,
    choice_probabilities: Floats,
    row_limit: int,
    chain: JumpChain,
    target_residual: float,
    arrivals: Floats,
) -> _Estimate:
    """Extend `chain` to `row_limit` rows, and improve `arrivals` on them."""
    _extend_chain(mdp, choice_probabilities, row_limit, chain)
    row_count, discovered_count = chain.counts.tolist()
    entry_count = int(chain.rows.outcome_offsets[row_count])
    transposed = allocate_rows(row_count, entry_count)
    krylov = KrylovWorkspace.allocate(row_count, entry_count + 1)
    residuals = np.empty(discovered_count)
    fields = _improve_arrivals(chain, target_residual, arrivals, residuals, transposed, krylov)
    return _Estimate(*map(float, fields))


@kernel
def _extend_chain(
    mdp: SparseMDP, choice_probabilities: Floats, row_limit: int, chain: JumpChain
) -> None:
    extract_rows(mdp, choice_probabilities, row_limit, chain)


@kernel
def _improve_arrivals(
    chain: JumpChain,
    target_residual: float,
    arrivals: Floats,
    residuals: Floats,
    transposed: ComponentMDP,
    krylov: KrylovWorkspace,
) -> tuple[float, float, float, float, float]:
    """Correct `arrivals` by one BiCGSTAB solve, and return the fields of their `_Estimate`."""
    row_count = chain.counts[0]
    inner_residual, _, _ = _compute_residuals(chain, arrivals, residuals)
    for row in range(row_count):
        krylov.residual[row] = residuals[row]
        krylov.residual_weights[row] = 1.0
    _transpose_rows(chain.rows, row_count, transposed)
    entry_counts = build_preconditioner(
        transposed, row_count, transposed.choice_offsets, 0.0, krylov
    )
    # BiCGSTAB measures the 2-norm, which is smaller than the 1-norm by at most this factor.
    norm_ratio = np.sqrt(row_count)
    target_ratio = KRYLOV_PRECISION_FRACTION * target_residual / (norm_ratio * inner_residual)
    if run_bicgstab(krylov, row_count, entry_counts, target_ratio, KRYLOV_BASE_ITERATIONS) < 1:
        for row in range(row_count):
            arrivals[row] += krylov.solution[row]
    inner_residual, escape_probability, residual_error = _compute_residuals(
        chain, arrivals, residuals
    )
    value = 0.0
    value_error = 0.0
    for row in range(row_count):
        value += arrivals[row] * chain.rows.mean_reward[row]
        value_error += chain.relative_error[row] * abs(arrivals[row]) * chain.abs_reward[row]
        value_error += EPS * abs(value)
    return value, value_error, inner_residual, escape_probability, residual_error


@inline_function
def _compute_residuals(
    chain: JumpChain, arrivals: Floats, residuals: Floats
) -> tuple[float, float, float]:
    """Fill `residuals`. Return their 1-norms inside and outside the region, and their error."""
    rows = chain.rows
    row_count = chain.counts[0]
    error = 0.0
    for row in range(len(residuals)):
        start_probability = chain.start[row] if row < len(chain.start) else 0.0
        residuals[row] = start_probability - arrivals[row]
        error += EPS * abs(residuals[row])
    for row in range(row_count):
        error += chain.relative_error[row] * abs(arrivals[row])
        for entry in get_outcome_range(rows, row):
            column = rows.next_state[entry]
            residuals[column] += arrivals[row] * rows.probability[entry]
            error += EPS * abs(residuals[column])
    inner_norm = 0.0
    outer_norm = 0.0
    for row in range(row_count):
        inner_norm += abs(residuals[row])
    for row in range(row_count, len(residuals)):
        outer_norm += abs(residuals[row])
    return inner_norm, outer_norm, error


@inline_function
def _transpose_rows(rows: ComponentMDP, row_count: int, transposed: ComponentMDP) -> None:
    """Write the transpose of the first `row_count` rows and columns, by a counting sort."""
    offsets = transposed.outcome_offsets
    for column in range(row_count + 1):
        offsets[column] = 0
    for column in rows.next_state[: rows.outcome_offsets[row_count]]:
        if column < row_count:
            offsets[column] += 1
    for column in range(row_count):
        offsets[column + 1] += offsets[column]
    for row in range(row_count - 1, -1, -1):
        for entry in get_outcome_range(rows, row):
            column = to_signed(rows.next_state[entry])
            if column < row_count:
                offsets[column] -= 1
                transposed.next_state[offsets[column]] = row
                transposed.probability[offsets[column]] = rows.probability[entry]
