"""Envs without a trusted transition table, written in the styles that users write them in."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv


class CallbackEnv(gym.Env):
    """An env that is defined by two functions.

    Args:
        handle_reset: `handle_reset(env)` returns the observation.
        handle_step: `handle_step(env, action)` returns (observation, reward, terminated).
        observations: The observation space, or the size of a `Discrete` one.
        actions: The action space, or the size of a `Discrete` one.
        **attributes: Initial attributes of the env.
    """

    def __init__(self, handle_reset, handle_step, observations=2, actions=2, **attributes):
        self.observation_space = _to_space(observations)
        self.action_space = _to_space(actions)
        self.handle_reset = handle_reset
        self.handle_step = handle_step
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.handle_reset(self), {}

    def step(self, action):
        return *self.handle_step(self, action), False, {}


def _to_space(space_or_size):
    return spaces.Discrete(space_or_size) if isinstance(space_or_size, int) else space_or_size


def make_one_step_env(draw_reward, **attributes):
    """Return an env that terminates after one step, with the reward `draw_reward(np_random)`."""
    return CallbackEnv(
        lambda env: 0,
        lambda env, action: (1, draw_reward(env.np_random), True),
        actions=1,
        **attributes,
    )


class HiddenCoinEnv(gym.Env):
    """Actions 0 and 1 guess a hidden coin. If `price` is set, action 2 reveals it at that cost."""

    def __init__(self, price=None):
        self.price = price
        self.observation_space = spaces.Discrete(3)
        self.action_space = spaces.Discrete(2 if price is None else 3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = self.np_random.integers(2)
        return 2, {}

    def step(self, action):
        if action == 2:
            return int(self.side), -self.price, False, False, {}
        return 2, float(action == self.side), True, False, {}


class TMazeEnv(gym.Env):
    """The first observation is a cue that identifies the rewarded action of the third step."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.random() < 0.5)
        self.position = 0
        return self.cue, {}

    def step(self, action):
        self.position += 1
        if self.position < 3:
            return 1 + self.position, 0.0, False, False, {}
        return 3, float(action == self.cue), True, False, {}


class StepCostLakeEnv(FrozenLakeEnv):
    """FrozenLake with a cost per step that its inherited table `P` omits."""

    step_cost = 0.1

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward - self.step_cost, terminated, truncated, info


class StepCountingLakeEnv(FrozenLakeEnv):
    """FrozenLake that terminates when the attribute `counter_name` reaches `max_count`.

    `reset` clears the counter "episode_steps", but not the counter "total_steps".
    """

    def __init__(self, counter_name, max_count=np.inf):
        super().__init__()
        self.counter_name = counter_name
        self.max_count = max_count
        self.total_steps = 0

    def reset(self, **kwargs):
        self.episode_steps = 0
        return super().reset(**kwargs)

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        setattr(self, self.counter_name, getattr(self, self.counter_name) + 1)
        terminated = terminated or getattr(self, self.counter_name) >= self.max_count
        return observation, reward, terminated, truncated, info


class ChaseEnv(gym.Env):
    """A grid with in-place array updates, `Dict` observations and a rejection-sampled target."""

    def __init__(self, size=3):
        self.size = size
        self.moves = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
        cell_space = spaces.Box(0, size - 1, (2,), int)
        self.observation_space = spaces.Dict({"agent": cell_space, "target": cell_space})
        self.action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.agent = self.np_random.integers(0, self.size, size=2)
        while np.array_equal(self.target, self.agent):
            self.target = self.np_random.integers(0, self.size, size=2)
        return {"agent": self.agent, "target": self.target}, {}

    def step(self, action):
        np.clip(self.agent + self.moves[action], 0, self.size - 1, out=self.agent)
        terminated = np.array_equal(self.agent, self.target)
        return {"agent": self.agent, "target": self.target}, -1, terminated, False, {}


class TaxiActionMasker(gym.Wrapper):
    """Exposes Taxi's action mask as `action_masks()`, as sb3-contrib's `ActionMasker` does."""

    def action_masks(self):
        return self.unwrapped.action_mask(self.unwrapped.s).astype(bool)


def sample_returns(env, policy, num_episodes):
    """Return the undiscounted returns of `policy(observation, t)`, using only the Gymnasium API."""
    returns = np.zeros(num_episodes)
    for episode in range(num_episodes):
        observation, _ = env.reset(seed=episode)
        t = 0
        is_done = False
        while not is_done:
            observation, reward, terminated, truncated, _ = env.step(policy(observation, t))
            returns[episode] += reward
            t += 1
            is_done = terminated or truncated
    return returns


def make_three_step_env(get_reward, start_episode=lambda env: None):
    """Return an env that observes its step count `t`, and pays `get_reward(env, action)`."""

    def handle_reset(env):
        env.t = 0
        start_episode(env)
        return 0

    def handle_step(env, action):
        reward = float(get_reward(env, action))
        env.t += 1
        return env.t, reward, env.t == 3

    return CallbackEnv(handle_reset, handle_step, observations=4)
