"""Extract, solve and certify a chain with few reachable states, in a single kernel call.

The certificate is that of `certify.residual`. If R bounds the absolute residuals of the values and
`x >= R + P x` with R > 0, then the chain terminates, and x bounds the errors.
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..core.rounding import BOUND_SAFETY_FACTOR, EPS, UNDERFLOW_THRESHOLD
from ..core.sparse_mdp import SparseMDP, get_outcome_range
from ..core.tuning import SMALL_CHAIN_ELIMINATION_WORK, SMALL_CHAIN_STATES
from ..jit.decorators import inline_function
from ..jit.kernel import kernel
from ..linear.gth_elimination import Factors, eliminate_row, substitute_back, substitute_forward
from .jump_chain import JumpChain, extract_rows, restart_search

VECTOR_COUNT = 3

# The fraction of the error bounds that is added to their own equations, so that the inequality
# survives rounding. It is verified, so its value cannot make a bound unsound.
_ERROR_SLACK = 1e-9


@kernel
def evaluate_small_chain(
    mdp: SparseMDP,
    choice_probabilities: Floats,
    chain: JumpChain,
    factors: Factors,
    vectors: Floats,
) -> tuple[float, float]:
    """Restart the search in `chain`, and return the start value and a bound on its error.

    The bound is infinite or NaN if the chain is too large, or is not proven to terminate.
    `vectors` has `VECTOR_COUNT` rows.
    """
    restart_search(chain)
    extract_rows(mdp, choice_probabilities, SMALL_CHAIN_STATES, chain)
    row_count = chain.counts[0]
    if row_count < chain.counts[1] or not _factorize_rows(chain, row_count, factors):
        return 0.0, np.inf
    values = vectors[0]
    residual_bounds = vectors[1]
    errors = vectors[2]
    for row in range(row_count):
        values[row] = chain.rows.mean_reward[row]
    _solve_in_place(factors, row_count, values)
    for row in range(row_count):
        change, rounding_error = _compute_expected_change(chain, row, values)
        residual_bounds[row] = abs(chain.rows.mean_reward[row] + change) + rounding_error
        residual_bounds[row] += chain.relative_error[row] * chain.abs_reward[row]
        residual_bounds[row] += UNDERFLOW_THRESHOLD
    if not _bound_errors(chain, row_count, factors, residual_bounds, errors):
        return 0.0, np.inf
    value = 0.0
    error_bound = 0.0
    for row, probability in enumerate(chain.start):
        value += probability * values[row]
        error_bound += probability * (errors[row] + EPS * abs(values[row])) + EPS * abs(value)
    return value, BOUND_SAFETY_FACTOR * error_bound


@inline_function
def _factorize_rows(chain: JumpChain, row_count: int, factors: Factors) -> bool:
    """Fill `factors`. Return False if that exceeds their capacity or the limit on work."""
    factors.row_offsets[0] = 0
    total_work = 0
    for row in range(row_count):
        work = eliminate_row(chain.rows, row, chain.rows.choice_offsets, row, 0, factors)
        total_work += work
        if work < 0 or total_work > SMALL_CHAIN_ELIMINATION_WORK:
            return False
        if not 0 < factors.pivot[row] < np.inf:  # the row never terminates
            return False
    return True


@inline_function
def _solve_in_place(factors: Factors, row_count: int, x: Floats) -> None:
    substitute_forward(factors, 0, row_count, x)
    substitute_back(factors, 0, row_count, x)


@inline_function
def _compute_expected_change(chain: JumpChain, row: int, x: Floats) -> tuple[float, float]:
    """Return `(P x - x)[row]` in difference form, and a bound on its error."""
    rows = chain.rows
    change = -rows.exit_probability[row] * x[row]
    magnitude = abs(change)
    for entry in get_outcome_range(rows, row):
        term = rows.probability[entry] * (x[rows.next_state[entry]] - x[row])
        change += term
        magnitude += abs(term)
    return change, chain.relative_error[row] * magnitude


@inline_function
def _bound_errors(
    chain: JumpChain, row_count: int, factors: Factors, residual_bounds: Floats, errors: Floats
) -> bool:
    """Fill `errors`, and return whether `errors >= residual_bounds + P errors` is proven."""
    for row in range(row_count):
        errors[row] = residual_bounds[row]
    _solve_in_place(factors, row_count, errors)
    for row in range(row_count):
        errors[row] = residual_bounds[row] + _ERROR_SLACK * errors[row]
    _solve_in_place(factors, row_count, errors)
    for row in range(row_count):
        change, rounding_error = _compute_expected_change(chain, row, errors)
        if not (errors[row] >= 0 and residual_bounds[row] + change + rounding_error <= 0):
            return False
    return True
