"""Run the engine, and report undefined or inaccurate results as exceptions and warnings."""

import numpy as np

from mdp_gym import Model
from mdp_gym.utils.type_aliases import Mask

from ..engine.average_reward.multichain import maximize_gain_of_infinite_states
from ..engine.core.options import Options
from ..engine.core.results import Certificate, SolverResult
from ..engine.core.rounding import UNDERFLOW_TOLERANCE
from ..engine.core.sparse_mdp import SparseMDP
from ..engine.graph.reachable import find_reachable_states
from ..engine.strategies.dispatch import solve_mdp
from ..errors import FINITE_TOTAL_HINT, UndefinedValueError, warn_inaccurate
from ..task import Task, compute_start_value

_MAX_STATES_IN_MESSAGE = 5


def solve_and_validate(task: Task, mdp: SparseMDP, options: Options) -> SolverResult:
    """Solve `mdp`, which has the states of `task`, and warn if the tolerance is not met.

    Raises:
        UndefinedValueError: The start distribution reaches a state whose value is undefined, or no
            digit of a start state's value can be certified.
    """
    result = solve_mdp(mdp, options)
    if result.has_positive_gain is not None:  # some value is not finite
        _check_values_defined(task, mdp, result)
        is_policy_final = result.reached_max_iterations or not options.break_ties
        if not is_policy_final and np.isinf(result.values).any():
            result = maximize_gain_of_infinite_states(mdp, result, options)
    if not (result.certificate.is_certified or result.reached_max_iterations):
        result = _rescale_cancelled_values(mdp, result, options.tolerance)
    if result.certificate.is_certified:
        return result
    error_bound = result.certificate.error.max()
    if not result.reached_max_iterations:
        result = mask_uncertified_values(task.model, result, options.tolerance)
    warn_inaccurate(error_bound, reached_max_iterations=result.reached_max_iterations)
    return result


def _check_values_defined(task: Task, mdp: SparseMDP, result: SolverResult) -> None:
    """Raise `UndefinedValueError` if the start distribution reaches an undefined total reward."""
    if result.is_oscillating is None or result.has_positive_gain is None:
        return
    model = task.model
    is_undefined = np.isnan(result.values)
    is_start_undefined = np.isnan(compute_start_value(model, result.values))
    if not (is_start_undefined or is_undefined.any()):
        return
    is_reachable = find_reachable_states(mdp, task.build_start_mask())
    is_undefined &= is_reachable
    is_oscillating = is_undefined & result.is_oscillating
    if is_oscillating.any():
        raise UndefinedValueError(
            "the total reward is undefined at discount 1: the cycle through "
            f"{_format_states(model, is_oscillating)} has nonzero rewards whose mean is 0 up to "
            f"rounding, so their sum does not converge. {FINITE_TOTAL_HINT}"
        )
    has_positive_gain = is_reachable & result.has_positive_gain
    if has_positive_gain.any() and (is_start_undefined or is_undefined.any()):
        raise UndefinedValueError(
            "the total reward is undefined at discount 1: the cycle through "
            f"{_format_states(model, has_positive_gain)} has the total +inf, but a cycle with the "
            f"total -inf is also reached with positive probability. {FINITE_TOTAL_HINT}"
        )


def _rescale_cancelled_values(
    mdp: SparseMDP, result: SolverResult, tolerance: float
) -> SolverResult:
    """Certify values that cancel to 0 relative to their rewards, as their own scale is 0."""
    certificate = result.certificate
    reward_scale = np.abs(np.append(mdp.mean_abs_reward, 0.0)).take(result.choices, mode="clip")
    scale = np.where(certificate.scale <= certificate.error, reward_scale, certificate.scale)
    certificate = Certificate.from_error_bounds(certificate.error, scale, tolerance)
    return result._replace(certificate=certificate)


def mask_uncertified_values(model: Model, result: SolverResult, tolerance: float) -> SolverResult:
    """Replace each value that has no certified digit by NaN, or raise if it is a start state's."""
    errors = result.certificate.error
    allowed_errors = tolerance * result.certificate.scale + UNDERFLOW_TOLERANCE
    has_certified_digit = errors <= np.maximum(np.abs(result.values) / 10, allowed_errors)
    is_uncertified = ~((has_certified_digit & (errors < np.inf)) | (errors == 0))
    if (is_uncertified[:-1] & (model.start > 0)).any():
        raise UndefinedValueError(
            f"no digit of the value can be certified in {_format_states(model, is_uncertified)}: "
            "the termination probability of a near-optimal policy is too small for float64, or "
            f"the model is too large to solve by elimination. {FINITE_TOTAL_HINT}"
        )
    return result._replace(
        values=np.where(is_uncertified, np.nan, result.values),
        certificate=result.certificate._replace(error=np.where(is_uncertified, 0.0, errors)),
    )


def _format_states(model: Model, state_mask: Mask) -> str:
    """Format the labels of the first marked states, as in "states 'a', 'b'"."""
    states = np.flatnonzero(state_mask[: model.num_states]).tolist()
    names = [repr(model.states[state]) for state in states[:_MAX_STATES_IN_MESSAGE]]
    if len(states) > _MAX_STATES_IN_MESSAGE:
        names.append("...")
    noun = "states" if len(states) > 1 else "state"
    return f"{noun} {', '.join(names)}"
