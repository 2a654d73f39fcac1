"""An env's own table is used only while it agrees with the env's `reset` and `step`."""

import gymnasium as gym
import pytest
from custom_envs import StepCostLakeEnv
from gymnasium import wrappers

from mdp_agents import always_walk, monte_carlo_evaluation, rollout, score, solve
from mdp_gym import FlakyTramEnv, FlakyTramMDP


class StepCostTramEnv(FlakyTramEnv):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward - 1, terminated, truncated, info


def test_table_is_not_trusted_if_subclass_overrides_step():
    solution = solve(StepCostTramEnv())
    assert solution.start_value == pytest.approx(-13)
    assert solution.action_of(5) == "tram"
    assert monte_carlo_evaluation(StepCostTramEnv(), always_walk, 10).mean == -18


def test_table_is_not_trusted_under_transforming_wrappers(tram):
    doubled_rewards = wrappers.TransformReward(tram, lambda reward: 2 * reward)
    assert score(doubled_rewards, solve(tram).policy).value == pytest.approx(-44 / 3)
    swapped_actions = wrappers.TransformAction(tram, lambda action: 1 - action, None)
    assert score(swapped_actions, lambda observation: 1).value == -9


def test_table_is_not_trusted_if_instance_overrides_step():
    lake = gym.make("FrozenLake-v1", is_slippery=False).unwrapped
    lake.step = lambda action: (15, 7.0, True, False, {})
    assert solve(lake).start_value == 7


@pytest.mark.slow
def test_class_attribute_change_invalidates_cached_result(monkeypatch):
    env = StepCostLakeEnv(is_slippery=False)
    assert score(env, [1] * 16).optimal_value == pytest.approx(0.4)
    monkeypatch.setattr(StepCostLakeEnv, "step_cost", 0.05)
    assert score(env, [1] * 16).optimal_value == pytest.approx(0.7)


def test_assigning_model_updates_step_and_table():
    env = FlakyTramEnv()
    env.model = FlakyTramMDP(3).model
    assert rollout(env, always_walk).utility == -2
    assert len(env.P) == 3
