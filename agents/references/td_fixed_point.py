"""The fixed point of linear TD(lambda), and whether TD converges to it."""

import warnings
from dataclasses import dataclass

import numpy as np
lazy from scipy.linalg import qr

from mdp_gym.utils.argument_checks import check_fraction
from mdp_gym.utils.type_aliases import Floats

from ..errors import AccuracyWarning, UndefinedValueError
from ..planning.masked_actions import evaluate_allowing_masked_actions
from ..planning.result_formatting import append_approximation_notice
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..policies.conversion import get_episode_limit
from ..task import Problem, Task, resolve_episodic_task
from .feature_basis import FeatureBasis, build_feature_basis
from .features import Features, align_features
from .policy_process import PolicyProcess
from .td_system import build_td_system, compute_state_weights

# In an orthonormal basis, the system is a difference of terms of magnitude 1. Its rounding error
# leaves fewer than about four digits of an eigenvalue below this.
_MIN_EIGENVALUE = 1e-11


@dataclass(frozen=True, eq=False, repr=False)
class TDFixedPoint:
    """The result of `compute_td_fixed_point`.

    Attributes:
        weights: The `K` weights at which the expected update is 0. If the features of the visited
            states are dependent, these have the minimum norm, as for TD that starts from 0.
        values: The estimate `features @ weights` of each state's value, or 0 if it is terminal.
        is_stable: Whether the expected update converges to `weights`, for a small step size. If
            False, it diverges or oscillates from almost all initial weights.
        is_approximate: Whether the model is the discretization of a continuous env.
    """

    weights: Floats
    values: Floats
    is_stable: bool
    is_approximate: bool = False

    def __repr__(self) -> str:
        text = f"TDFixedPoint(weights={self.weights!r}, is_stable={self.is_stable})"
        return append_approximation_notice(text, self.is_approximate)


def compute_td_fixed_point(
    problem: Problem,
    policy: PolicyLike,
    features: Features,
    *,
    trace_decay: float = 0.0,
    behavior_policy: PolicyLike | None = None,
    discount: float | None = None,
) -> TDFixedPoint:
    """Compute the weights at which the expected update of linear TD(lambda) is 0.

    States are weighted by the undiscounted visits of the behavior policy, or by its long-run
    distribution if it may never terminate. At the env's time limit, TD bootstraps and its traces
    are reset. Off-policy updates use per-decision importance sampling.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The policy whose values TD estimates, in any form that `score` accepts.
        features: An `(S, K)` array, rows by state label, or a function from an observation to `K`
            numbers. The features of a terminal state count as 0.
        trace_decay: The lambda of TD(lambda), in [0, 1].
        behavior_policy: The policy that selects the actions. None uses `policy`.
        discount: The discount factor, in [0, 1]. None uses the model's.

    Returns:
        The weights, the values that they represent, and whether TD converges to them.

    Raises:
        ValueError: An argument is invalid, a policy selects an unavailable action,
            `behavior_policy` never takes an action that `policy` takes, or no finite model can be
            extracted from the env.
        UndefinedValueError: The fixed point does not exist or is not unique.

    Examples:
        >>> import gymnasium as gym, mdp_agents
        >>> env = gym.make("mdp_gym/Baird-v0")
        >>> mdp_agents.compute_td_fixed_point(
        ...     env, [1] * 7, env.unwrapped.features, behavior_policy=lambda _: [6 / 7, 1 / 7]
        ... ).is_stable
        False
    """
    trace_decay = check_fraction("trace_decay", trace_decay)
    target = as_policy(policy)
    behavior = target if behavior_policy is None else as_policy(behavior_policy)
    masked = target.uses_action_masks or behavior.uses_action_masks
    task = resolve_episodic_task(problem, discount, masked, None)
    result, is_complete = evaluate_allowing_masked_actions(
        task, lambda task: _find_fixed_point(task, target, behavior, features, trace_decay)
    )
    if not is_complete:
        message = (
            "some features differ only in states that are visited too rarely for float64, so "
            "weights and values are accurate only for the other states"
        )
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    return result


def _find_fixed_point(
    task: Task, target_policy: Policy, behavior_policy: Policy, features: Features, decay: float
) -> tuple[TDFixedPoint, bool]:
    """Return the fixed point, and whether its basis spans all features."""
    limits = [get_episode_limit(task, policy) for policy in (target_policy, behavior_policy)]
    horizon = min((limit for limit in limits if limit is not None), default=None)
    behavior = target = PolicyProcess.build(task, target_policy, horizon)
    if behavior_policy is not target_policy:
        behavior = PolicyProcess.build(task, behavior_policy, horizon)
    feature_matrix = align_features(task, features)
    state_weights = compute_state_weights(behavior, horizon)
    if behavior is not target:
        _check_target_defined(target, state_weights)
    basis = build_feature_basis(feature_matrix, state_weights)
    system = build_td_system(target, behavior, horizon, decay, basis.vectors, state_weights)
    matrix = system[:, :-1]
    right_side = system[:, -1]
    # A positive definite system is nonsingular, and stable for any parameterization.
    is_stable = bool(np.linalg.eigvalsh(matrix + matrix.T).min(initial=1) > 2 * _MIN_EIGENVALUE)
    if not is_stable:
        _check_nonsingular(matrix)
        is_stable = _has_stable_updates(matrix, basis, feature_matrix, state_weights)
    # In units of value, the coordinates of rarely visited states are as large as the others.
    scales = np.abs(basis.vectors[state_weights > 0]).max(axis=0, initial=0)
    scaled_coordinates = np.linalg.solve(scales[:, None] * matrix / scales, scales * right_side)
    weights = basis.to_feature_weights(scaled_coordinates / scales)
    values = feature_matrix[:-1] @ weights
    result = TDFixedPoint(weights, values, is_stable, task.model.is_approximate)
    return result, basis.is_complete


def _check_target_defined(target: PolicyProcess, state_weights: Floats) -> None:
    is_undefined = target.find_undefined_states() & (state_weights > 0)
    if is_undefined.any():
        state = target.task.model.state_axis.format_entry(int(is_undefined.argmax()))
        raise ValueError(
            f"behavior_policy visits {state}, from which policy is not defined everywhere. Define "
            "it, for example with labelled_policy(..., default=)"
        )


def _check_nonsingular(matrix: Floats) -> None:
    magnitudes = np.abs(np.linalg.eigvals(matrix))
    if magnitudes.min() <= _MIN_EIGENVALUE * magnitudes.max(initial=1):
        raise UndefinedValueError(
            "TD has no unique fixed point in float64: its expected update does not depend on some "
            "combination of the features. At discount 1, the usual cause is a policy that never "
            "or almost never terminates. Use a lower discount, or other features"
        )


def _has_stable_updates(
    matrix: Floats, basis: FeatureBasis, features: Floats, state_weights: Floats
) -> bool:
    """Return whether all eigenvalues of the update of the user's weights have positive real parts.

    If `features = basis.vectors @ C`, they are those of `R @ matrix @ R.T`, with `C.T = Q @ R`.
    Pivoting sorts that product by magnitude, which keeps its small eigenvalues accurate.
    """
    coordinates = features.T @ (basis.vectors * state_weights[:, None])
    _, triangle, order = qr(coordinates / np.abs(coordinates).max(), mode="economic", pivoting=True)
    eigenvalues = np.linalg.eigvals(triangle @ matrix[np.ix_(order, order)] @ triangle.T)
    return bool((eigenvalues.real > 0).all())
