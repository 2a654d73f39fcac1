"""Successor features: the expected discounted sum of a feature vector."""

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..engine.finite_horizon.backward_induction import compute_initial_values
from ..errors import UndefinedValueError
from ..planning.masked_actions import evaluate_allowing_masked_actions
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..policies.conversion import get_episode_limit
from ..task import Problem, Task, resolve_task
from .chain_solver import ChainSolver
from .features import Features, align_features
from .policy_process import PolicyProcess


def compute_successor_features(
    problem: Problem, policy: PolicyLike, features: Features, *, discount: float | None = None
) -> Floats:
    """Compute the expected discounted sum of the features of the states that a policy visits.

    The sum includes the first state. Like `policy_evaluation`, it ignores the env's time limit,
    unless the policy depends on the step. With `np.eye(S)`, it is the successor representation.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The policy, in any form that `score` accepts.
        features: An `(S, K)` array, rows by state label, or a function from an observation to `K`
            numbers. The features of a terminal state count as 0.
        discount: The discount factor, in [0, 1]. None uses the model's.

    Returns:
        An array of shape `(S, K)`. As in `policy_evaluation`, a state that the policy never
            reaches may have an infinite or NaN sum.

    Raises:
        ValueError: An argument is invalid, the policy selects an unavailable action, or no finite
            model can be extracted from the env.
        UndefinedValueError: The discount is 1, and a sum from a start state does not converge.
        OverflowError: A finite sum exceeds the float64 range.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> dice = mdp_gym.DiceGameMDP()
        >>> sums = mdp_agents.compute_successor_features(dice, mdp_agents.always_stay, [[1], [1]])
        >>> sums.round(6).tolist()  # the expected number of rounds
        [[3.0], [0.0]]
    """
    policy = as_policy(policy)
    task = resolve_task(problem, discount, masked=policy.uses_action_masks)
    return evaluate_allowing_masked_actions(
        task, lambda task: _sum_features(task, policy, features)
    )


def _sum_features(task: Task, policy: Policy, features: Features) -> Floats:
    horizon = get_episode_limit(task, policy) if policy.is_time_dependent else None
    process = PolicyProcess.build(task, policy, horizon)
    sums = align_features(task, features)  # each column is replaced by its sums
    mdp = process.mdp
    if horizon is None:
        solver = ChainSolver(task, mdp, solve_count=sums.shape[1])
        for column in sums.T:
            column[:] = solver.compute_totals(column)
    else:
        choice_states = mdp.compute_choice_states()
        for column in sums.T:
            feature_mdp = mdp.with_rewards(column[choice_states])
            column[:] = compute_initial_values(feature_mdp, horizon, process.choices)
    is_start = process.start > 0
    is_finite = np.isfinite(sums[is_start]).all(axis=0)
    if not is_finite.all():
        raise UndefinedValueError(
            f"the sum of feature {is_finite.argmin()} is infinite at discount 1, because the "
            "policy may never terminate and keeps visiting states where that feature is not 0. "
            "Use a discount below 1"
        )
    sums[process.find_undefined_states() & ~is_start] = np.nan
    return sums[:-1]
