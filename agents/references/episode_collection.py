"""Log episodes with the probabilities of their actions, for offline RL."""

import numpy as np

from mdp_gym.utils.argument_checks import check_count, check_size

from ..planning.masked_actions import evaluate_allowing_masked_actions
from ..policies.adapters import PolicyLike, as_policy
from ..task import (
    Problem,
    get_steppable_env,
    resolve_episodic_task,
    resolve_task_without_exploration,
)
from .episodes import MAX_TRANSITIONS, Episodes
from .stepped_episodes import collect_stepped_episodes, has_known_probabilities
from .table_episodes import collect_table_episodes


def collect_episodes(
    problem: Problem,
    policy: PolicyLike,
    num_episodes: int,
    *,
    seed: int | None = None,
    horizon: int | None = None,
) -> Episodes:
    """Sample episodes, and log each transition with the probability of its action.

    The env's time limit applies. A problem with a transition table is sampled in compiled code. Any
    other env is run through its own `step`, so it need not be finite, and is restored afterwards.
    `mdp_gym.from_experience(episodes, env=env)` estimates a model from the result.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The behavior policy, in any form that `score` accepts. A stochastic function must
            return the probability of each action.
        num_episodes: The number of episodes.
        seed: The seed of the episodes.
        horizon: The step at which to truncate episodes, if it precedes the time limit.

    Returns:
        Flat arrays with one row per transition.

    Raises:
        ValueError: An argument is invalid, the policy selects an unavailable action or samples its
            own actions, an episode may never end, or the result would be too large.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> env = mdp_gym.FlakyTramEnv(4)
        >>> episodes = mdp_agents.collect_episodes(env, mdp_agents.always_walk, 2)
        >>> episodes.observations.tolist(), episodes.episode_ids.tolist()
        ([0, 1, 2, 0, 1, 2], [0, 0, 0, 1, 1, 1])
    """
    episode_count = check_count("num_episodes", num_episodes)
    check_size("episodes", episode_count, MAX_TRANSITIONS)
    if horizon is not None:
        horizon = check_count("horizon", horizon)
    policy = as_policy(policy)
    rng = np.random.default_rng(seed)
    task = resolve_task_without_exploration(problem, None, policy.uses_action_masks)
    if task is None:
        env = get_steppable_env(problem)
        if env and has_known_probabilities(env, policy):
            return collect_stepped_episodes(env, policy, episode_count, horizon, rng)
        task = resolve_episodic_task(problem, None, policy.uses_action_masks, horizon)
    return evaluate_allowing_masked_actions(
        task.with_horizon(horizon),
        lambda task: collect_table_episodes(task, policy, episode_count, rng),
    )
