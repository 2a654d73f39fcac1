"""A step limit makes the search finite, even if the belief space is not."""

import gymnasium as gym
import pytest
from gymnasium import spaces, wrappers

from mdp_agents import score, solve
from mdp_gym import explore

LISTEN = 2


class TigerEnv(gym.Env):
    """The tiger POMDP, with a list of past observations that makes its state space infinite."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.integers(2)
        self.history = []
        return 2, {}

    def step(self, action):
        if action == LISTEN:
            self.history.append(int(self.side) ^ (self.np_random.random() > 0.85))
            return self.history[-1], -1, False, False, {}
        reward = -100 if action == self.side else 10
        self.side = self.np_random.integers(2)
        return 2, reward, False, False, {}


@pytest.mark.slow
def test_horizon_bounds_search():
    assert solve(TigerEnv(), horizon=3).start_value == pytest.approx(2.72)
    solution = solve(TigerEnv(), horizon=2, terminal_values=lambda state: 5)
    assert solution.start_value == pytest.approx(3)


@pytest.mark.slow
def test_time_limit_bounds_search():
    env = wrappers.TimeLimit(TigerEnv(), 3)
    assert score(env, lambda observation: LISTEN).regret == pytest.approx(5.72)
    assert solve(explore(env, max_states=500)).start_value == pytest.approx(2.72)
