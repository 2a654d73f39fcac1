"""Execution of one episode through `env.step`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdp_gym import MDPEnv, Step
from mdp_gym.envs.env import get_env_discount
from mdp_gym.utils.argument_checks import check_count, check_fraction
from mdp_gym.utils.type_aliases import Env

from ..policies.action_selectors import make_action_selector
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..task import Problem, get_steppable_env, resolve_task

DEFAULT_MAX_STEPS = 1_000_000


@dataclass(frozen=True)
class Rollout:
    """The record of one episode.

    States and actions are labels if the env is an `MDPEnv`, and otherwise the env's own
    observations and actions.

    Attributes:
        steps: The action, probability, reward and resulting state of each step.
        utility: The discounted return.
        terminated: Whether the episode terminated.
        truncated: Whether the env's time limit, `max_steps` or the policy's horizon stopped it.
        start: The initial state.
    """

    steps: list[Step] = field(repr=False)
    utility: float
    terminated: bool
    truncated: bool
    start: Any = None


def utility(rewards: Iterable[float], discount: float) -> float:
    """Compute the discounted return of a sequence of rewards.

    Args:
        rewards: The reward of each step, in order.
        discount: Discount factor in [0, 1].

    Returns:
        The sum of `discount**t * rewards[t]`.

    Raises:
        ModelError: `discount` is not in [0, 1].

    Examples:
        >>> import mdp_agents
        >>> mdp_agents.utility([4, 4, 4], 0.5)
        7.0
    """
    discount = check_fraction("discount", discount)
    return math.fsum(reward * discount**t for t, reward in enumerate(rewards))


def rollout(
    env: Problem,
    policy: PolicyLike,
    *,
    seed: int | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
    discount: float | None = None,
) -> Rollout:
    """Reset `env` and run `policy` for one episode through `env.step`.

    Args:
        env: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: A callable, an array of actions or probabilities, or an object with `predict`.
        seed: Seed for `env.reset`. The actions of a stochastic policy are sampled from the env's
            generator, so it determines those too.
        max_steps: Number of steps after which the episode is truncated. The episode of a
            finite-horizon policy is also truncated at its horizon.
        discount: Discount factor of `Rollout.utility`, in [0, 1]. None uses the model's.

    Returns:
        A `Rollout` with the steps and the discounted return.

    Raises:
        ValueError: An argument is invalid, or the policy has no valid action in a visited state.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> episode = mdp_agents.rollout(mdp_gym.FlakyTramEnv(), mdp_agents.always_walk)
        >>> len(episode.steps), episode.utility, episode.terminated
        (9, -9.0, True)
    """
    episode_env = get_steppable_env(env)
    if episode_env is None:
        episode_env = resolve_task(env).make_env()
    discount = get_env_discount(episode_env) if discount is None else discount
    observation, _ = episode_env.reset(seed=check_seed(seed))
    start = get_state_label(episode_env, observation)
    steps = []
    # These values remain if the initial state is terminal.
    terminated = True
    truncated = False
    for transition in iterate_steps(episode_env, observation, as_policy(policy), max_steps):
        step, terminated, truncated = transition
        steps.append(step)
    return Rollout(
        steps=steps,
        utility=utility((step.reward for step in steps), discount),
        terminated=terminated,
        truncated=truncated,
        start=start,
    )


def check_seed(seed: int | None) -> int | None:
    """Return `seed`, or raise `ModelError` unless it is None or a nonnegative integer."""
    return None if seed is None else check_count("seed", seed, minimum=0)


def get_state_label(env: Env, observation: Any) -> Any:
    """Return the label of the current state of an `MDPEnv`, or `observation` for any other env."""
    base_env = env.unwrapped
    if isinstance(base_env, MDPEnv) and base_env.observation is not None:
        return base_env.model.states[base_env.observation]
    return observation.copy() if isinstance(observation, np.ndarray) else observation


def is_in_terminal_state(env: Env) -> bool:
    """Return whether `env` is an `MDPEnv` whose current state is terminal."""
    base_env = env.unwrapped
    return (
        isinstance(base_env, MDPEnv)
        and base_env.observation is not None
        and bool(base_env.model.ends[base_env.observation])
    )


def iterate_steps(
    env: Env, observation: Any, policy: Policy, max_steps: int
) -> Iterator[tuple[Step, bool, bool]]:
    """Yield `(step, terminated, truncated)` for one episode, starting from a reset `env`."""
    base_env = env.unwrapped
    max_steps = check_count("max_steps", max_steps)
    mdp_env = base_env if isinstance(base_env, MDPEnv) else None
    if is_in_terminal_state(env):
        return
    if policy.horizon is not None:
        max_steps = min(max_steps, max(policy.horizon, 1))
    select_action = make_action_selector(policy, env, base_env.np_random)
    reward = 0.0
    for t in range(max_steps):
        action = select_action(observation, t, reward)
        observation, raw_reward, terminated, truncated, info = env.step(action)
        reward = float(raw_reward)
        if mdp_env and (step := mdp_env.last_step):
            if step.reward != reward:  # A wrapper has changed the reward.
                step = step._replace(reward=reward)
        else:
            step = Step(
                action=action,
                prob=info.get("prob", math.nan),
                reward=reward,
                state=get_state_label(env, observation),
            )
        truncated = truncated or (t + 1 == max_steps and not terminated)
        yield step, bool(terminated), bool(truncated)
        if terminated or truncated:
            return
