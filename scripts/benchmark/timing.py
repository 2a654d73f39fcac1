"""Timing utilities for the benchmarks."""

import statistics
import time
from typing import NamedTuple

import gymnasium as gym
import numpy as np


class SubprocessResult(NamedTuple):
    """The result of a solver that runs in another process and measures its own time."""

    seconds: float
    values: list[float]


def time_call(function):
    """Call `function` once, and return the elapsed seconds and its result."""
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def measure_min_seconds(function, repeat_count=3):
    """Return the shortest time of `repeat_count` calls of `function`."""
    return min(time_call(function)[0] for _ in range(repeat_count))


def measure_median_seconds(prepare_call, repeat_count=5):
    """Return the median time of `repeat_count` calls after a warm-up call, and the last result.

    `prepare_call` runs untimed before each call, and returns the function to time.
    """
    durations = []
    for _ in range(1 + repeat_count):
        seconds, result = time_call(prepare_call())
        durations.append(result.seconds if isinstance(result, SubprocessResult) else seconds)
    return statistics.median(durations[1:]), result


def measure_steps_per_second(env, call_count):
    """Return the step rate of an env or a vector env under random actions, including resets."""
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(call_count)]
    needs_manual_reset = isinstance(env, gym.Env)
    env.reset(seed=0)

    def run_steps():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if needs_manual_reset and (terminated or truncated):
                env.reset()

    return np.size(actions) / measure_min_seconds(run_steps)
