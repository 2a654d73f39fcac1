"""A time limit is part of the model only if a wrapper reacts to its truncation."""

import gymnasium as gym
import pytest
from custom_envs import CallbackEnv

from mdp_agents import always_stay, score, solve
from mdp_gym import explore


class TruncationPenalty(gym.Wrapper):
    def __init__(self, env, penalty):
        super().__init__(env)
        self.penalty = penalty

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward - self.penalty * truncated, terminated, truncated, info


def test_time_limit_without_side_effect_is_excluded_from_model():
    env = TruncationPenalty(gym.make("DiceGame-v0", max_episode_steps=2), penalty=0)
    assert solve(env).start_value == pytest.approx(12)


def test_time_limit_that_changes_reward_is_included_in_model():
    env = TruncationPenalty(gym.make("DiceGame-v0", max_episode_steps=2), penalty=5)
    assert score(env, always_stay).value == pytest.approx(4 + 2 / 3 * (4 - 5))


def test_measure_that_depends_on_truncation_is_recorded():
    class TruncationCost(gym.Wrapper):
        def step(self, action):
            *result, truncated, _ = self.env.step(action)
            return *result, truncated, {"cost": 3.0 * truncated}

    env = TruncationCost(gym.make("CliffWalking-v1", max_episode_steps=4))
    assert score(explore(env, measures=["cost"]), lambda _: 0).totals["cost"] == 3


def make_series_env(series):
    def handle_reset(env):
        env.t = 0
        return 0

    def handle_step(env, action):
        env.t += 1
        return env.t, action * series[env.t - 1], False

    return CallbackEnv(handle_reset, handle_step, observations=len(series) + 1)


def test_data_series_may_end_at_time_limit_or_horizon():
    env = make_series_env([1.0, -1.0, 2.0])
    assert solve(gym.wrappers.TimeLimit(env, 3)).start_value == 3
    assert solve(env, horizon=3).start_value == 3


def test_time_limit_bounds_search_if_state_determines_time_step():
    def handle_reset(env):
        env.time = (0.0,)
        return 0

    def handle_step(env, action):
        env.time = (env.time[0] + 0.5,)
        return 0, 1.0, False

    env = CallbackEnv(handle_reset, handle_step, actions=1)
    assert solve(gym.wrappers.TimeLimit(env, 10)).start_value == 10
