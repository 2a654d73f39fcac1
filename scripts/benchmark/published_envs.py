"""Solve unmodified published envs, and print the table in docs/any-env.md.

Usage: uv run --group zoo python scripts/benchmark/published_envs.py [NAME_SUBSTRING ...]
"""

import contextlib
import io
import logging
import sys
import time
import warnings
from functools import partial

import bsuite
import gym_classics2
import gym_simplegrid  # noqa: F401
import gymnasium as gym
import minigrid  # noqa: F401
import mo_gymnasium
import numpy as np
import seals  # noqa: F401

import mdp_agents
import mdp_gym


class BsuiteEnv(gym.Env):
    """A Gymnasium adapter for a bsuite environment, which implements dm_env's interface."""

    def __init__(self, bsuite_id):
        self.dm_env = bsuite.load_from_id(bsuite_id)
        self.action_space = gym.spaces.Discrete(self.dm_env.action_spec().num_values)
        self.observation_space = gym.spaces.Box(
            -np.inf, np.inf, self.dm_env.observation_spec().shape
        )

    def reset(self, *, seed=None, options=None):
        """Start an episode. `seed` and `options` are ignored."""
        return self.dm_env.reset().observation, {}

    def step(self, action):
        """Take `action`. The last step of an episode counts as termination."""
        time_step = self.dm_env.step(action)
        return time_step.observation, time_step.reward, time_step.last(), False, {}


def make_scalarized_env(env_id):
    """Make a multi-objective env whose reward is the mean of its objectives."""
    env = mo_gymnasium.make(env_id)
    objective_count = env.unwrapped.reward_space.shape[0]
    weights = np.full(objective_count, 1 / objective_count)
    return mo_gymnasium.wrappers.LinearReward(env, weight=weights)


def iterate_cases():
    """Yield the package, the name, the factory and the `explore` arguments of each env."""
    grids = ["Empty-8x8", "Empty-16x16", "Empty-Random-6x6", "DistShift1", "DoorKey-5x5"]
    for name in [*grids, "LavaGapS7", "MemoryS7", "SimpleCrossingS9N1"]:
        yield "MiniGrid", name, partial(gym.make, f"MiniGrid-{name}-v0"), {}
    for name, seed in [("DoorKey-8x8", 0), ("FourRooms", range(3)), ("Unlock", 0)]:
        yield "MiniGrid", name, partial(gym.make, f"MiniGrid-{name}-v0"), {"seed": seed}
    for name in ["deep_sea/0", "catch/0", "discounting_chain/0", "memory_len/4", "bandit/0"]:
        yield "bsuite", name, partial(BsuiteEnv, name), {}
    for name in ["deep-sea-treasure-v0", "fruit-tree-v0", "resource-gathering-v0"]:
        yield "MO-Gymnasium", name, partial(make_scalarized_env, name), {}
    yield "seals", "CliffWorld7x4-v0", partial(gym.make, "seals/CliffWorld7x4-v0"), {}
    gym_classics2.register()
    yield "gym-classics2", "ClassicGridworld-v1", partial(gym.make, "ClassicGridworld-v1"), {}
    explore_arguments = {"options": {"start_loc": 0, "goal_loc": 63}}
    yield (
        "SimpleGrid",
        "SimpleGrid-8x8-v0",
        partial(gym.make, "SimpleGrid-8x8-v0"),
        explore_arguments,
    )


def main(name_filters):
    """Solve the envs that match one of `name_filters`, or all, and print a Markdown table."""
    warnings.simplefilter("ignore")
    logging.getLogger("mdp_gym").setLevel(logging.ERROR)
    mdp_agents.precompile()
    print("| package | env | `explore` arguments | optimum | states | seconds |")
    print("|---|---|---|--:|--:|--:|")
    for package, name, make_env, arguments in iterate_cases():
        if name_filters and not any(text in f"{package} {name}" for text in name_filters):
            continue
        with contextlib.redirect_stdout(io.StringIO()):
            env = make_env()
        start_time = time.perf_counter()
        time_limit = env.spec and env.spec.max_episode_steps
        solution = mdp_agents.solve(mdp_gym.explore(env, **arguments), horizon=time_limit)
        argument_text = ", ".join(f"`{key}={value}`" for key, value in arguments.items())
        cells = f"{solution.start_value:.6g} | {solution.model.num_states:,}"
        seconds = time.perf_counter() - start_time
        print(f"| {package} | {name} | {argument_text} | {cells} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
