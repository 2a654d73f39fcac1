"""Private attributes of Gymnasium's envs, wrappers and spaces."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import gymnasium as gym
from numpy.random import Generator

from .version_checks import Dependency

GYMNASIUM = Dependency(installed=f"Gymnasium {gym.__version__}", supported="Gymnasium 1.4")

# Where an env or a space stores its generator. It is None until `np_random` is first read.
RNG_ATTRIBUTE = "_np_random"
# The attributes that seeding an env assigns.
SEEDING_ATTRIBUTES = frozenset({RNG_ATTRIBUTE, "_np_random_seed"})

# Returns an env's generator, or None if it has none yet. Unlike the property `np_random`, it runs
# no Python code, which matters in `step`.
get_existing_rng: Callable[[gym.Env[Any, Any]], Generator | None] = attrgetter(RNG_ATTRIBUTE)


def check_gymnasium_support() -> None:
    """Raise `UnsupportedVersionError` unless Gymnasium has every attribute named in this module.

    Call this before relying on a name that is assigned or filtered out, since a missing attribute
    would otherwise go unnoticed.
    """
    env: gym.Env[Any, Any] = gym.Env()
    time_limit = gym.wrappers.TimeLimit(env, max_episode_steps=1)
    for name in SEEDING_ATTRIBUTES:
        GYMNASIUM.get_attribute(env, name)
    for name in ("_max_episode_steps", "_elapsed_steps"):
        GYMNASIUM.get_attribute(time_limit, name)
    GYMNASIUM.get_attribute(gym.spaces.Discrete(1), RNG_ATTRIBUTE)


def get_max_episode_steps(time_limit: gym.Env[Any, Any]) -> int:
    """Return the step limit of a `TimeLimit` wrapper. Its `spec` may be None or out of date."""
    max_episode_steps: int = GYMNASIUM.get_attribute(time_limit, "_max_episode_steps")
    return max_episode_steps


class TimeLimitReplacement(gym.Wrapper[Any, Any, Any, Any]):
    """Base for a class that is assigned to the `__class__` of a `TimeLimit` wrapper.

    Code that reads the wrapper's private step counter calls `get_elapsed_steps` instead.
    """

    def get_elapsed_steps(self) -> int:
        """Return the value to report as the step counter."""
        raise NotImplementedError

    @property
    def _elapsed_steps(self) -> int:
        return self.get_elapsed_steps()
