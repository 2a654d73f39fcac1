"""Batched queries of agents, and the layout of the action masks that they receive."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from mdp_agents import monte_carlo_evaluation, score, solve


class Agent:
    """Has the signature of Stable-Baselines3's `predict`."""

    def __init__(self, function):
        self.function = function
        self.call_count = 0

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        self.call_count += 1
        return self.function(observation), None


@pytest.fixture(scope="module")
def taxi():
    return gym.make("Taxi-v4")


def test_agent_is_queried_in_batches(taxi):
    agent = Agent(solve(taxi).policy.table.__getitem__)
    assert score(taxi, agent).regret == 0
    assert agent.call_count < 150


@pytest.mark.parametrize(
    "select_action",
    [
        pytest.param(lambda q_values, states: q_values[int(states)].argmax(), id="raises"),
        pytest.param(lambda q_values, states: q_values[states].argmax(), id="scalar"),
        pytest.param(
            lambda q_values, states: q_values[np.flip(states)].argmax(-1), id="different_actions"
        ),
    ],
)
def test_agent_that_cannot_batch_is_queried_per_state(taxi, select_action):
    q_values = solve(taxi).q_values
    assert score(taxi, Agent(lambda states: select_action(q_values, states))).regret == 0


def test_array_observations_are_stacked():
    space = spaces.Box(0, 500, (2,), np.int64)
    env = gym.wrappers.TransformObservation(
        gym.make("FlakyTram-v0", num_locs=100), lambda index: np.array([7, index]), space
    )
    agent = Agent(lambda observation: (observation[..., 1] == 49).astype(int))
    assert score(env, agent).value == pytest.approx(-49 - 2 / 0.6)
    assert agent.call_count < 150


class MaskedEnv(gym.Env):
    observation_space = spaces.Discrete(2)
    action_space = spaces.MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def action_masks(self):
        return np.array([False, True, False, False, True])

    def step(self, action):
        return 1, float(action.sum()), True, False, {}


class FirstAllowedAgent:
    def predict(self, observation, deterministic, action_masks=None):
        return np.array([action_masks[:2].argmax(), action_masks[2:].argmax()]), None


def test_multidiscrete_masks_have_one_part_per_dimension():
    assert monte_carlo_evaluation(MaskedEnv(), FirstAllowedAgent(), 3).mean == 3
