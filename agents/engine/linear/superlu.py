"""Solve the system of a large, banded Markov chain by SuperLU, and verify each solution.

SuperLU is faster than GTH elimination, but its pivots suffer from cancellation. A solution is
accepted if it is exact for a system whose entries each differ by a relative amount w, and w times
the expected steps is small. That product bounds the relative error.

Higham (2002), Accuracy and Stability of Numerical Algorithms, chapters 7 and 12.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csc_array, csr_array, diags_array
lazy from scipy.sparse.linalg import SuperLU, splu

from mdp_gym.model import expand_offsets
from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.options import DEFAULT_TOLERANCE
from ..core.rounding import UNDERFLOW_THRESHOLD
from ..core.sparse_mdp import SparseMDP
from ..graph.components import Components
from .factorization import has_small_bandwidth

_TOLERANCE = DEFAULT_TOLERANCE / 10
_MAX_REFINEMENTS = 3
# Up to this discount, the bound on the steps that it implies is tight enough to save a solve.
_MAX_BOUNDING_DISCOUNT = 0.999
# The operations of one residual besides the sum over its row.
_RESIDUAL_EXTRA_TERMS = 4


class VerifiedLU(NamedTuple):
    """The factorized system `diagonal * x - weights @ x = b` of a chain's nonterminal states.

    Attributes:
        states: The state of each row.
        diagonal: The probability of leaving each state, in the precision of the residuals.
        weights: The discounted probabilities of moving to another state, in that precision.
        factors: The factors in float64.
        max_steps: An upper bound on the expected discounted steps from any state.
        rounding_error: The relative rounding error of a residual.
    """

    states: Indices
    diagonal: NDArray[np.floating[Any]]
    weights: csr_array
    factors: SuperLU
    max_steps: float
    rounding_error: float

    def solve(self, right_side: Floats) -> Floats | None:
        """Solve `x = right_side + discount * P x`, or return None if x is not accurate."""
        return self._solve_and_refine(right_side, "N")

    def solve_transposed(self, right_side: Floats) -> Floats | None:
        """Do the same as `solve` for `transpose(P)`."""
        return self._solve_and_refine(right_side, "T")

    @np.errstate(all="ignore")  # an overflow fails the verification
    def _solve_and_refine(self, right_side: Floats, mode: Literal["N", "T"]) -> Floats | None:
        weights = self.weights.T if mode == "T" else self.weights
        b = right_side[self.states]
        x = np.zeros_like(self.diagonal)
        residual = b
        for _ in range(_MAX_REFINEMENTS):
            x += self.factors.solve(residual, mode)
            residual = (b - self.diagonal * x + weights @ x).astype(float)
            abs_x = np.abs(x)
            magnitude = self.diagonal * abs_x + weights @ abs_x + UNDERFLOW_THRESHOLD
            backward_error = (np.abs(residual) / magnitude).max() + self.rounding_error
            if 2 * backward_error * self.max_steps <= _TOLERANCE:
                solution = np.zeros(len(right_side))
                solution[self.states] = x
                return solution if np.isfinite(solution).all() else None
        return None


def factorize_m_matrix(matrix: csc_array) -> SuperLU | None:
    """Factorize a diagonally dominant `matrix`, or return None if it is singular in float64."""
    try:
        return splu(
            matrix,
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,  # pivoting on the diagonal is stable
            relax=1,
            panel_size=2,
            options={"SymmetricMode": True},
        )
    except RuntimeError:
        return None


def factorize_banded_chain(chain: SparseMDP, components: Components) -> VerifiedLU | None:
    """Factorize `chain`, or return None if its bandwidth is large or termination is too rare."""
    # SuperLU ignores the components, so the edges between them also cause fill.
    if not has_small_bandwidth(chain, components._replace(offsets=components.offsets[[0, -1]])):
        return None
    states = np.flatnonzero(~chain.is_terminal)
    transitions = chain.discount * chain.to_transition_matrix()
    transitions.sum_duplicates()
    transitions.data[states[expand_offsets(transitions.indptr)] == transitions.indices] = 0
    # As a sum instead of a difference from 1, the diagonal keeps small exit probabilities.
    diagonal = np.add.reduceat(transitions.data, transitions.indptr[:-1], dtype=np.longdouble)
    diagonal += 1 - chain.discount
    weights = transitions[:, states]
    factors = factorize_m_matrix(csc_array(diags_array(diagonal.astype(float)) - weights))
    if factors is None:
        return None
    if chain.discount <= _MAX_BOUNDING_DISCOUNT:
        max_steps = 1 / (1 - chain.discount)
    else:
        max_steps = _bound_expected_steps(diagonal, weights, factors)
    max_row_length = max(
        np.diff(weights.indptr).max(), np.bincount(weights.indices, minlength=1).max()
    )
    term_count = int(max_row_length) + _RESIDUAL_EXTRA_TERMS
    for dtype in (np.float64, np.longdouble):
        rounding_error = term_count * float(np.finfo(dtype).eps)
        if 4 * rounding_error * max_steps <= _TOLERANCE:
            return VerifiedLU(
                states=states,
                diagonal=diagonal.astype(dtype),
                weights=weights.astype(dtype),
                factors=factors,
                max_steps=max_steps,
                rounding_error=rounding_error,
            )
    return None


@np.errstate(all="ignore")
def _bound_expected_steps(
    diagonal: NDArray[np.longdouble], weights: csr_array, factors: SuperLU
) -> float:
    """Return an upper bound on the expected discounted steps, which may be infinite."""
    steps = factors.solve(np.ones(len(diagonal)))
    min_decrease = (diagonal * steps - weights @ steps).min()
    return float(steps.max() / min_decrease) if min_decrease > 0.5 and steps.min() > 0 else np.inf
