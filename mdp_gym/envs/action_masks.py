"""Conversion between the result of an env's `action_masks()` and a mask over action indices.

The layouts are those of sb3-contrib's `MaskablePPO`. A `Discrete` space has one entry per action.
A `MultiDiscrete` space has one entry per value of each dimension, concatenated, and allows an
action if it allows each component. `MultiBinary(n)` has the layout of `MultiDiscrete([2] * n)`.
Action indices follow the order of `enumerate_actions`.
"""

import math
from functools import reduce
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Mask


def decode_action_mask(space: gym.Space[Any], env_mask: ArrayLike) -> Mask:
    """Return whether each action index is available, given the result of `action_masks()`.

    Raises:
        ModelError: `space` has no mask layout, or `env_mask` has the wrong size.
    """
    sizes = _get_dimension_sizes(space)
    if sizes is None:
        raise ModelError(
            "action_masks() requires a Discrete, MultiDiscrete or MultiBinary action space, "
            f"got {space}"
        )
    entries = np.asarray(env_mask, dtype=bool).ravel()
    if entries.size != sum(sizes):
        raise ModelError(
            f"action_masks() must return {sum(sizes)} booleans for {space}, one for each value of "
            f"each dimension, got {entries.size}"
        )
    if len(sizes) == 1:
        return entries
    dimension_masks = np.split(entries, np.cumsum(sizes[:-1]))
    grid: Mask = reduce(np.logical_and.outer, dimension_masks)
    return grid.ravel()


def encode_action_mask(space: gym.Space[Any], is_available: Mask) -> Mask:
    """Invert `decode_action_mask`. A space with no mask layout keeps one entry per action."""
    sizes = _get_dimension_sizes(space)
    if sizes is None or len(sizes) == 1:
        return is_available
    grid = is_available.reshape(sizes)
    return np.concatenate(
        [
            np.moveaxis(grid, axis, 0).reshape(size, -1).any(axis=1)
            for axis, size in enumerate(sizes)
        ]
    )


def _get_dimension_sizes(space: gym.Space[Any]) -> list[int] | None:
    """Return the number of values in each dimension, or None if `space` has no mask layout."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return [int(size) for size in space.nvec.flat]
    if isinstance(space, spaces.MultiBinary):
        return [2] * math.prod(space.shape)
    return None
