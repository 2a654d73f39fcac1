"""Which actions the search tries: action spaces, action masks, and actions that raise."""

import gymnasium as gym
import numpy as np
import pytest
from custom_envs import CallbackEnv
from gymnasium import spaces

from mdp_agents import rollout, score, solve
from mdp_gym import ModelError, explore


@pytest.mark.parametrize(
    ("space", "optimum"),
    [
        (spaces.Discrete(3, start=-1), 1),
        (spaces.MultiDiscrete([2, 3]), 3),
        (spaces.MultiBinary(2), 2),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(4)]), 4),
    ],
)
@pytest.mark.slow
def test_finite_action_spaces_are_enumerated(space, optimum):
    env = CallbackEnv(lambda env: 0, lambda env, action: (1, np.sum(action), True), actions=space)
    policy = solve(env).policy
    assert policy(0) in space
    assert rollout(env, policy).utility == optimum
    assert score(env, lambda observation: policy(observation)).value == optimum


def test_action_mask_in_info_is_preserved():
    taxi = gym.make("Taxi-v4")
    explored = explore(taxi)
    explored.reset(seed=0)
    observation, *_, info = explored.step(0)
    assert info["action_mask"].tolist() == taxi.unwrapped.action_mask(observation).tolist()


def test_action_that_raises_is_unavailable_only_if_masked():
    class InfoMaskEnv(CallbackEnv):
        def reset(self, **kwargs):
            observation, _ = super().reset(**kwargs)
            return observation, {"action_mask": self.mask}

    env = InfoMaskEnv(lambda env: 0, lambda env, action: (1, [5][action], True), mask=[1, 0])
    assert solve(env).start_value == 5
    env.mask = [1, 1]
    with pytest.raises(ModelError, match=r"IndexError.*action_masks"):
        solve(env)


@pytest.mark.slow
def test_masks_restrict_optimum_but_not_scored_policy():
    env = CallbackEnv(lambda env: 0, lambda env, action: (1, [1, -5, 9][action], True), actions=3)
    env.action_masks = lambda: [True, False, False]
    assert solve(env).start_value == 1
    assert [score(env, [action, 0]).regret for action in range(3)] == [0, 6, -8]
