"""Solve x = b + W x approximately, by preconditioned BiCGSTAB.

The preconditioner is the incomplete factorization (P - L) P^-1 (P - U), where L and U are the
triangles of W and only the diagonal P is computed. With Eisenstat's rearrangement, one forward and
one backward substitution apply both the preconditioner and the matrix. scipy's solver has neither
feature, and cannot be called from a kernel.

Van der Vorst (1992), SIAM J. Sci. Stat. Comput. 13(2), whose symbols the code uses; Eisenstat
(1981), SIAM J. Sci. Stat. Comput. 2(1).
"""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.component_mdp import ComponentMDP
from ..core.sparse_mdp import get_outcome_range
from ..core.tuning import (
    BICGSTAB_MIN_COSINE,
    DISCOUNTED_TRIAL_KRYLOV_ITERATIONS,
    ILU_BAND_DIVISOR,
    KRYLOV_MAX_RESIDUAL_RATIO,
    TRIAL_KRYLOV_ITERATIONS,
)
from ..jit.decorators import inline_function
from ..jit.intrinsics import to_signed, to_unsigned


class Triangle(NamedTuple):
    """A strictly triangular matrix in coordinate form, sorted by row."""

    row: Indices
    column: Indices
    weight: Floats

    @classmethod
    def allocate(cls, entry_count: int) -> Triangle:
        """Return uninitialized buffers for up to `entry_count` entries."""
        return cls(
            row=np.empty(entry_count, dtype=np.uint32),
            column=np.empty(entry_count, dtype=np.uint32),
            weight=np.empty(entry_count),
        )


class KrylovWorkspace(NamedTuple):
    """The buffers and limits of BiCGSTAB.

    Attributes:
        lower: The lower triangle of W, divided by the pivots P.
        upper: The upper triangle of W, divided by the pivots P.
        diagonal: `2 - 1 / P`.
        residual: The residual, which the caller initializes to b.
        residual_weights: The weight of each entry in the residual's norm, set by the caller.
        solution: The approximate solution x.
        vectors: Five temporary vectors.
        limits: Two elements: the iteration limit of one solve, and the fraction of its residual
            that an accepted solve may leave.
    """

    lower: Triangle
    upper: Triangle
    diagonal: Floats
    residual: Floats
    residual_weights: Floats
    solution: Floats
    vectors: Floats
    limits: Floats

    @classmethod
    def allocate(cls, state_count: int, entry_count: int) -> KrylovWorkspace:
        """Return uninitialized buffers for systems of up to the given size."""
        return cls(
            lower=Triangle.allocate(entry_count),
            upper=Triangle.allocate(entry_count),
            diagonal=np.empty(state_count),
            residual=np.empty(state_count),
            residual_weights=np.empty(state_count),
            solution=np.empty(state_count),
            vectors=np.empty((5, state_count)),
            limits=np.array((np.inf, KRYLOV_MAX_RESIDUAL_RATIO)),
        )


@inline_function
def set_krylov_limits(
    krylov: KrylovWorkspace, is_trial: bool, is_chain: bool, discount: float
) -> None:
    """Set `krylov.limits`. A trial fails early if the system mixes slowly.

    A chain has only one solve, so its trial is a few iterations. In an MDP, it ends with the first
    solve that misses its target.
    """
    iterations = DISCOUNTED_TRIAL_KRYLOV_ITERATIONS if discount < 1 else TRIAL_KRYLOV_ITERATIONS
    krylov.limits[0] = iterations if is_trial and is_chain else np.inf
    krylov.limits[1] = 0.0 if is_trial and not is_chain else KRYLOV_MAX_RESIDUAL_RATIO


@inline_function
def build_preconditioner(
    component: ComponentMDP,
    state_count: int,
    choices: Indices,
    relaxation: float,
    krylov: KrylovWorkspace,
) -> tuple[int, int]:
    """Split the matrix of the policy `choices` into triangles, and divide each row by its pivot.

    `relaxation` is the fraction of the dropped fill that is moved to the diagonal.

    Returns:
        The entry counts of the lower and the upper triangle.
    """
    lower = krylov.lower
    upper = krylov.upper
    upper_row_sums = krylov.vectors[0]
    lower_count = to_unsigned(0)
    upper_count = to_unsigned(0)
    for row in range(state_count):
        lower_start = lower_count
        upper_start = upper_count
        for outcome in get_outcome_range(component, choices[row]):
            column = component.next_state[outcome]
            weight = component.probability[outcome]
            # Write to both triangles and keep one copy: a branch would often be mispredicted.
            lower.row[lower_count] = row
            lower.column[lower_count] = column
            lower.weight[lower_count] = weight
            upper.row[upper_count] = row
            upper.column[upper_count] = column
            upper.weight[upper_count] = weight
            lower_count += to_unsigned(column < row)
            upper_count += to_unsigned(column > row)
        dropped_fill = 0.0
        for index in range(lower_start, lower_count):
            if ILU_BAND_DIVISOR * (row - to_signed(lower.column[index])) < state_count:
                dropped_fill += lower.weight[index] * upper_row_sums[lower.column[index]]
        inverse_pivot = 1 / (1 - relaxation * dropped_fill)
        for index in range(lower_start, lower_count):
            lower.weight[index] *= inverse_pivot
        upper_row_sum = 0.0
        for index in range(upper_start, upper_count):
            upper.weight[index] *= inverse_pivot
            upper_row_sum += upper.weight[index]
        upper_row_sums[row] = upper_row_sum
        krylov.diagonal[row] = 2 - inverse_pivot
        krylov.residual[row] *= inverse_pivot
    return to_signed(lower_count), to_signed(upper_count)


@inline_function
def _solve_triangle(triangle: Triangle, start: int, stop: int, step: int, x: Floats) -> None:
    """Solve `(I - triangle) y = x` in place, visiting the entries `range(start, stop, step)`."""
    for index in range(start, stop, step):
        entry = to_unsigned(index)
        x[triangle.row[entry]] += triangle.weight[entry] * x[triangle.column[entry]]


@inline_function
def _apply_matrix(
    krylov: KrylovWorkspace,
    state_count: int,
    entry_counts: tuple[int, int],
    vector: Floats,
    product: Floats,
    other: Floats,
) -> tuple[float, float]:
    """Write the preconditioned matrix times `vector` to `product`.

    `krylov.vectors[4]` receives the correction to the solution that corresponds to `vector`.

    Returns:
        The weighted dot products of `product` with `other` and with itself.
    """
    lower_count, upper_count = entry_counts
    correction = krylov.vectors[4]
    weights = krylov.residual_weights
    for i in range(state_count):
        correction[i] = vector[i]
    _solve_triangle(krylov.upper, upper_count - 1, -1, -1, correction)
    for i in range(state_count):
        product[i] = vector[i] - krylov.diagonal[i] * correction[i]
    _solve_triangle(krylov.lower, 0, lower_count, 1, product)
    dot_product = 0.0
    squared_norm = 0.0
    for i in range(state_count):
        product[i] += correction[i]
        weighted = product[i] * weights[i]
        dot_product = dot_product + weighted * (other[i] * weights[i])
        squared_norm = squared_norm + weighted * weighted
    return dot_product, squared_norm


@inline_function
def _compute_omega(t_dot_s: float, t_dot_t: float, s_dot_s: float) -> float:
    """Return the step that minimizes the residual, with a minimum length to prevent stagnation.

    Sleijpen and van der Vorst (1995), Numerical Algorithms 10.
    """
    min_length = BICGSTAB_MIN_COSINE * np.sqrt(s_dot_s / t_dot_t)
    return float(np.copysign(max(abs(t_dot_s) / t_dot_t, min_length), t_dot_s))


@inline_function
def run_bicgstab(
    krylov: KrylovWorkspace,
    state_count: int,
    entry_counts: tuple[int, int],
    target_ratio: float,
    max_iterations: int,
) -> float:
    """Iterate from x = 0 until the residual's norm is `target_ratio` times its initial norm.

    `entry_counts` is the result of `build_preconditioner`.

    Returns:
        The achieved ratio, or 1 if the method broke down or made no progress.
    """
    residual = krylov.residual
    weights = krylov.residual_weights
    x = krylov.solution
    vectors = krylov.vectors
    shadow_residual = vectors[0]
    p = vectors[1]
    v = vectors[2]
    t = vectors[3]
    correction = vectors[4]
    _solve_triangle(krylov.lower, 0, entry_counts[0], 1, residual)
    initial_squared_norm = 0.0
    for i in range(state_count):
        x[i] = 0.0
        shadow_residual[i] = residual[i]
        p[i] = residual[i]
        initial_squared_norm += np.square(residual[i] * weights[i])
    squared_norm = initial_squared_norm
    rho = initial_squared_norm
    alpha = initial_squared_norm
    # Both halves of an iteration share one loop body, so that `_apply_matrix` is inlined once.
    for half_step in range(2 * max_iterations):
        if not initial_squared_norm * (target_ratio * target_ratio) < squared_norm < np.inf:
            break
        is_first_half = half_step % 2 == 0
        vector = p if is_first_half else residual
        product = v if is_first_half else t
        other = shadow_residual if is_first_half else residual
        dot_product, product_squared_norm = _apply_matrix(
            krylov, state_count, entry_counts, vector, product, other
        )
        if is_first_half:
            step_size = rho / dot_product
        else:
            step_size = _compute_omega(dot_product, product_squared_norm, squared_norm)
        squared_norm = 0.0
        next_rho = 0.0
        for i in range(state_count):
            x[i] += step_size * correction[i]
            residual[i] -= step_size * product[i]
            weighted = residual[i] * weights[i]
            squared_norm = squared_norm + weighted * weighted
            next_rho = next_rho + weighted * (shadow_residual[i] * weights[i])
        if is_first_half:
            alpha = step_size
        else:
            beta = next_rho / rho * alpha / step_size
            rho = next_rho
            for i in range(state_count):
                p[i] = residual[i] + beta * (p[i] - step_size * v[i])
    if initial_squared_norm == 0:
        return 0.0
    if squared_norm < initial_squared_norm:
        return float(np.sqrt(squared_norm / initial_squared_norm))
    return 1.0
