"""A wrapper that changes actions hides the masks and the labels of the layers under it."""

import gymnasium as gym
import pytest
from custom_envs import CallbackEnv
from env_variants import PassThroughWrapper, SwapActions

import mdp_gym
from mdp_agents import solve


def make_masked_env():
    rows = [("s", "a", "t", 1, 1), ("t", "b", "end", 1, 5)]
    model = mdp_gym.from_transitions(rows, start="s", ends=["end"])
    return mdp_gym.MDPEnv(model, invalid_action_reward=-1)


@pytest.mark.parametrize(
    "wrap", [SwapActions, lambda env: gym.wrappers.TransformAction(env, lambda a: 1 - a, None)]
)
def test_swapped_actions_hide_masks_and_labels(wrap):
    solution = solve(wrap(make_masked_env()))
    assert solution.start_value == 6
    assert list(solution.model.actions) == [0, 1]


def test_forwarded_actions_keep_labels():
    assert list(solve(PassThroughWrapper(make_masked_env())).model.actions) == ["a", "b"]


def test_opponent_move_keeps_masks():
    class Opponent(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            self.env.step(0)
            return result

    env = CallbackEnv(lambda env: 0, lambda env, action: (1, [9, 1][action], True))
    env.action_masks = lambda: [False, True]
    assert solve(Opponent(env)).start_value == 1


def test_multi_discrete_masks_keep_their_layout():
    space = gym.spaces.MultiDiscrete([2, 3])
    env = CallbackEnv(lambda env: 0, lambda env, action: (1, action.sum(), True), actions=space)
    env.action_masks = lambda: [True, True, True, True, False]
    explored = mdp_gym.explore(env)
    explored.reset()
    assert explored.action_masks().tolist() == env.action_masks()
    assert solve(explored).start_value == 2
