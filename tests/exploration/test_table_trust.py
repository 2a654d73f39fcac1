"""Tests of `check_model`, and of when an env's transition table is used as its model."""

import gymnasium as gym
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import mdp_agents
import mdp_gym
from mdp_agents import score, solve
from mdp_gym import ModelError


class DoubleRewardWrapper(wrappers.RecordEpisodeStatistics):
    """Changes the rewards, although its base class preserves them."""

    def step(self, action):
        observation, reward, *flags_and_info = self.env.step(action)
        return observation, 2 * reward, *flags_and_info


@pytest.mark.parametrize(
    ("wrap_env", "expected_value"),
    [
        (wrappers.FlattenObservation, -22 / 3),
        (lambda env: wrappers.TransformAction(env, lambda action: 1 - action, None), -22 / 3),
        (DoubleRewardWrapper, -44 / 3),
    ],
)
def test_table_is_not_used_under_transforming_wrapper(tram, wrap_env, expected_value):
    env = wrap_env(tram)
    assert solve(wrappers.TimeLimit(env, 50)).start_value == pytest.approx(expected_value)
    with pytest.raises(ModelError):
        mdp_gym.check_model(env, num_steps=2000)


def test_table_is_used_under_transparent_wrappers(tram):
    env = wrappers.TimeLimit(gym.Wrapper(wrappers.RecordEpisodeStatistics(tram)), 20)
    assert score(wrappers.TimeLimit(env, 3), mdp_agents.always_walk).value == -3


@pytest.mark.parametrize(
    "env_id",
    [
        "FrozenLake-v1",
        "FrozenLake8x8-v1",
        "Taxi-v4",
        "CliffWalking-v1",
        "CliffWalkingSlippery-v1",
        "FlakyTram-v0",
        "DiceGame-v0",
    ],
)
@pytest.mark.slow
def test_check_model_accepts_consistent_env(env_id):
    assert mdp_gym.check_model(gym.make(env_id), num_steps=5000) is None


def test_check_model_detects_missing_outcome():
    with pytest.raises(ModelError, match=r"state \d+, action \d: step .* probability 0(?!\.\d)"):
        mdp_gym.check_model(gym.make("Taxi-v4", fickle_passenger=True))


def test_check_model_detects_wrong_probability():
    env = gym.make("DiceGame-v0").unwrapped
    biased_env = gym.make("DiceGame-v0", end_prob=0.4)
    env.reset = biased_env.reset
    env.step = biased_env.step
    with pytest.raises(ModelError, match="state 'in', action 'stay'"):
        mdp_gym.check_model(env)


class HolePenaltyLakeEnv(FrozenLakeEnv):
    """Overrides `step`, which agrees with the inherited table only while `penalty` is 0."""

    penalty = 0

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        is_hole = terminated and not reward
        return observation, reward - self.penalty * is_hole, terminated, truncated, info


def test_verified_table_is_used_without_second_verification(monkeypatch):
    env = HolePenaltyLakeEnv(desc=["SFG", "HHH", "FFG"])
    assert solve(env).values[6] > 0  # state 6 is unreachable, so only the table contains it
    monkeypatch.setattr("mdp_gym.exploration.table_verification._verify_by_exploration", None)
    mdp_agents.rollout(env, [2] * 9, seed=0)
    assert score(env, [3] * 9).regret == pytest.approx(0)


@pytest.mark.slow
def test_table_is_discarded_when_step_diverges():
    env = HolePenaltyLakeEnv()
    assert solve(env).start_value == pytest.approx(14 / 17)
    env.penalty = 1
    solution = solve(env)
    assert solution.start_value == pytest.approx(11 / 17)
    lower, upper = mdp_agents.monte_carlo_evaluation(env, solution.policy, 500, seed=0).interval
    assert lower < 11 / 17 < upper < 14 / 17
