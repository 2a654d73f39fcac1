"""The occupancy measure of a policy: its expected discounted visits to each state and action."""

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..engine.average_reward.stationary_distribution import compute_state_occupancy
from ..engine.linear.occupancy import compute_finite_horizon_occupancy
from ..policies.adapters import PolicyLike, as_policy
from ..policies.conversion import get_episode_limit, to_tabular_policy
from ..policies.induced_chain import build_chain_and_choices, distribute_over_actions
from ..policies.tabular import TabularPolicy
from ..task import Problem, Task, resolve_episodic_task


def occupancy(
    problem: Problem,
    policy: PolicyLike,
    *,
    horizon: int | None = None,
    discount: float | None = None,
) -> Floats:
    """Compute a policy's expected discounted visits to each state and action.

    Episodes begin in the start distribution, and are truncated at the env's time limit.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The policy, in any form that `score` accepts.
        horizon: The step at which to truncate episodes, if it precedes the time limit.
        discount: The discount factor, in [0, 1]. None uses the model's.

    Returns:
        An array of shape `(S, A)`. At discount 1 without truncation, the pairs that the policy
            selects in reachable recurrent states are `inf`.

    Raises:
        ValueError: An argument is invalid, no finite model can be extracted from the env
            (`ModelError`), or the policy's chain is both too large and too slow to mix.
        OverflowError: A finite visit count exceeds the float64 range.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> tram = mdp_gym.FlakyTramMDP()
        >>> visits = mdp_agents.occupancy(tram, mdp_agents.solve(tram).policy)
        >>> visits[4].round(4).tolist()  # walk and tram at location 5
        [0.0, 1.6667]
    """
    policy = as_policy(policy)
    task = resolve_episodic_task(problem, discount, policy.uses_action_masks, horizon)
    horizon = get_episode_limit(task, policy)
    tabular_policy = to_tabular_policy(task, policy, horizon)
    rules = tabular_policy.rules.truncate(horizon)
    return distribute_over_actions(
        task, rules, _compute_state_visits(task, tabular_policy, horizon)
    )


def _compute_state_visits(task: Task, policy: TabularPolicy, horizon: int | None) -> Floats:
    """Return the expected discounted visits to each state, with one row per decision rule."""
    start = np.append(task.model.start, 0.0)
    mdp, choices = build_chain_and_choices(task, policy, horizon)
    if horizon is None:
        return compute_state_occupancy(mdp, start)[None, :-1]
    return compute_finite_horizon_occupancy(mdp, choices, start, horizon)[:, :-1]
