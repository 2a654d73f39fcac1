"""The contraction bound for a discounted MDP: no error exceeds max R / (1 - discount).

This is the bound of `residual`, which defines R, with constant error weights. It needs no
decomposition into components.
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices

from ..core.backup import compute_advantage
from ..core.parallel import SweepExecutor, SweepSchedule, acquire_chunk, complete_chunk
from ..core.results import Certificate
from ..core.rounding import BOUND_SAFETY_FACTOR
from ..core.sparse_mdp import SparseMDP, get_choice_range, get_outcome_range
from ..core.tuning import SCALE_OUTCOMES
from ..jit.decorators import inline_function
from ..jit.intrinsics import disable_loop_unrolling, to_unsigned
from ..jit.kernel import kernel


def certify_discounted(
    mdp: SparseMDP, values: Floats, choices: Indices, tolerance: float, executor: SweepExecutor
) -> tuple[Certificate, float]:
    """Bound the error of `values` and of the policy `choices`. `mdp.discount` must be below 1.

    Returns:
        The certificate, and the smallest amount by which the Q value of an unchosen choice lies
        below the value of its state.
    """
    scale = np.abs(values)
    [(max_residual, max_unchosen_residual, _)] = executor.run_sweeps(
        1, _run_residual_sweep, mdp, values, choices, scale
    )
    error = np.full(len(values), max_residual / (1 - mdp.discount) * BOUND_SAFETY_FACTOR)
    error[mdp.is_terminal & (values == 0)] = 0
    is_certified = bool(max_residual < np.inf and (error <= tolerance * scale).all())
    return Certificate(error, scale, is_certified), -max_unchosen_residual


@kernel
def _run_residual_sweep(
    mdp: SparseMDP, values: Floats, choices: Indices, scale: Floats, schedule: SweepSchedule
) -> None:
    disable_loop_unrolling()
    chunk = acquire_chunk(schedule, 0, 0)
    while chunk.sweep >= 0:
        max_residual, max_unchosen_residual = _compute_max_residuals(
            mdp, values, choices, scale, chunk.start, chunk.stop
        )
        chunk = complete_chunk(schedule, chunk, max_residual, max_unchosen_residual, 0.0)


@inline_function
def _compute_max_residuals(
    mdp: SparseMDP, values: Floats, choices: Indices, scale: Floats, start: int, stop: int
) -> tuple[float, float]:
    """Return the largest R of all choices, and of the unchosen ones, for states `start:stop`.

    Also raise `scale` to the absolute values of some next states under the policy.
    """
    max_residual = 0.0
    max_unchosen_residual = -np.inf
    for state in range(start, stop):
        choice_range = get_choice_range(mdp, state)
        policy_choice = choices[state]
        if choice_range.start == choice_range.stop:
            max_residual = max_residual if values[state] == 0 else np.inf
            continue
        if not choice_range.start <= policy_choice < choice_range.stop:
            return np.inf, 0.0
        for choice in choice_range:
            advantage, rounding_error = compute_advantage(mdp, choice, values, values[state])
            is_chosen = choice == policy_choice
            residual = (abs(advantage) if is_chosen else advantage) + rounding_error
            max_residual = max(max_residual, residual) if residual < np.inf else np.inf  # or NaN
            max_unchosen_residual = max(max_unchosen_residual, -np.inf if is_chosen else residual)
        outcome_range = get_outcome_range(mdp, policy_choice)
        scale_stop = min(outcome_range.stop, outcome_range.start + to_unsigned(SCALE_OUTCOMES))
        for outcome in range(outcome_range.start, scale_stop):
            scale[state] = max(scale[state], abs(values[mdp.next_state[outcome]]))
    return max_residual, max_unchosen_residual
