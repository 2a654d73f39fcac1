"""Conversion between the observations and actions of an env and the indices of its model."""

import hashlib
import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeGuard

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Indices, Labels, Mask
from ..validation import compute_stable_order

_MAX_ACTIONS = 100_000
_MAX_LABEL_ARRAY_SIZE = 1024  # a larger array is labeled by a digest of its bytes
_MIN_BYTES_KEY_ARRAY_SIZE = 16  # a smaller array has the key of a tuple of its elements


@dataclass(frozen=True, eq=False)
class SpaceMapping:
    """The mapping between the spaces of an explored env and the indices of its model.

    Attributes:
        observation_space: The env's observation space.
        action_space: The env's action space.
        observations: The distinct observations.
        observation_labels: The label of each entry of `observations`.
        observation_indices: For each state, the index of its observation in `observations`.
        is_truncating: For each state, whether it is terminal because the env truncates there.
        actions: The env's action for each action index.
        action_masks: The distinct values of `info["action_mask"]`. None denotes a missing key.
        mask_indices: For each state, the index of its mask in `action_masks`.
        step_counts: For each state, the number of steps that precede it in an episode. None if
            the step count is not part of the state.
        field_names: The names of the components of an observation, or empty if unknown.
    """

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    observations: list[Any]
    observation_labels: Labels
    observation_indices: Indices
    is_truncating: Mask
    actions: list[Any]
    action_masks: list[Any]
    mask_indices: Indices
    step_counts: Indices | None
    field_names: tuple[str, ...] = ()

    def __deepcopy__(self, memo: dict[int, object]) -> SpaceMapping:
        return self  # immutable and possibly large, so copies of an env share it

    @cached_property
    def has_index_observations(self) -> bool:
        """Whether each observation equals its own index in `observations`."""
        if not is_index_space(self.observation_space):
            return False
        return self.observations == list(range(len(self.observation_labels)))

    @cached_property
    def is_identity(self) -> bool:
        """Whether observations and actions equal the model's state and action indices."""
        return (
            self.has_index_observations
            and len(self.observation_indices) == len(self.observation_labels)
            and is_index_space(self.action_space)
        )

    @cached_property
    def max_episode_length(self) -> float:
        """The bound on episode length that `step_counts` implies, or infinity if it is None."""
        return math.inf if self.step_counts is None else int(self.step_counts.max()) + 1

    def get_observation(self, state: int) -> Any:
        """Return the observation of `state`. It is shared, so the caller must not mutate it."""
        return self.observations[self.observation_indices[state]]

    def get_action_mask(self, state: int) -> Any:
        """Return the env's `info["action_mask"]` in `state`, or None if it has none."""
        return self.action_masks[self.mask_indices[state]]

    def get_observation_index(self, observation: object) -> int | None:
        """Return the index of `observation` in `observations`, or None if it is absent."""
        return self._observation_index_by_key.get(make_observation_key(observation))

    def get_states_with_observation(self, observation_index: int) -> Indices:
        """Return the states whose observation is `observations[observation_index]`."""
        states, offsets = self._states_by_observation
        return states[offsets[observation_index] : offsets[observation_index + 1]]

    def get_action_index(self, action: object) -> int | None:
        """Return the index of `action` in `actions`, or None if it is absent."""
        label = action if isinstance(action, (int, np.integer)) else make_label(action)
        return self._action_index_by_label.get(label)

    @cached_property
    def _states_by_observation(self) -> tuple[Indices, Indices]:
        """The states sorted by observation index, and the offset of each observation's group."""
        offsets = np.append(0, np.cumsum(np.bincount(self.observation_indices)))
        return compute_stable_order(self.observation_indices), offsets

    @cached_property
    def _observation_index_by_key(self) -> dict[Hashable, int]:
        keys = map(make_observation_key, self.observations)
        return {key: index for index, key in enumerate(keys)}

    @cached_property
    def _action_index_by_label(self) -> dict[Hashable, int]:
        return {make_label(action): index for index, action in enumerate(self.actions)}


def is_index_space(space: gym.Space[Any]) -> TypeGuard[spaces.Discrete[Any]]:
    """Return whether `space` is a `Discrete` space that starts at 0."""
    return isinstance(space, spaces.Discrete) and bool(space.start == 0)


def make_observation_key(value: Any) -> Hashable:
    """Return a hashable key that is equal for equal observations. Faster than `make_label`."""
    if type(value) is int or type(value) is str:
        return value
    if isinstance(value, np.ndarray):
        if value.size < _MIN_BYTES_KEY_ARRAY_SIZE or value.dtype.hasobject:
            return make_observation_key(value.tolist())
        return value.shape, value.tobytes()
    if isinstance(value, (tuple, list)):
        return tuple([item if type(item) is int else make_observation_key(item) for item in value])
    if isinstance(value, (dict, Mapping)):
        return tuple([make_observation_key(value[name]) for name in sorted(value)])
    if _is_foreign_array(value):
        return make_observation_key(np.asarray(value))
    return value if value == value else "NaN"  # NaN does not equal itself


def make_label(value: object) -> Hashable:
    """Convert an observation or an action to a label of numbers, strings and nested tuples."""
    if isinstance(value, np.ndarray) and value.size > _MAX_LABEL_ARRAY_SIZE:
        return f"array {hashlib.sha256(value.tobytes()).hexdigest()[:16]}"
    if isinstance(value, np.ndarray) and value.ndim and not value.dtype.hasobject:
        return tuple(value.ravel().tolist())
    if isinstance(value, np.ndarray | np.generic):
        return make_label(value.tolist())
    if isinstance(value, Mapping):
        return tuple((name, make_label(value[name])) for name in sorted(value))
    if _is_foreign_array(value):
        return make_label(np.asarray(value))
    return tuple(map(make_label, value)) if isinstance(value, tuple | list) else value


def _is_foreign_array(value: object) -> bool:
    """Return whether `value` is an array of a library such as torch, which hashes by identity."""
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray | np.generic)


def estimate_byte_size(value: object) -> int:
    """Estimate the size of an observation's data in bytes, counting 8 for a Python scalar."""
    if isinstance(value, Mapping):
        return sum(map(estimate_byte_size, value.values()))
    if isinstance(value, tuple | list):
        return sum(map(estimate_byte_size, value))
    return int(getattr(value, "nbytes", 8))


def enumerate_actions(space: gym.Space[Any]) -> list[Any]:
    """List every action of `space`.

    Raises:
        ModelError: `space` is continuous, has an unsupported type or has too many actions.
    """
    if isinstance(space, spaces.Discrete):
        _check_action_count(int(space.n))
        return list(range(int(space.start), int(space.start) + int(space.n)))
    if isinstance(space, spaces.OneOf):
        actions_by_subspace = [enumerate_actions(subspace) for subspace in space.spaces]
        _check_action_count(sum(map(len, actions_by_subspace)))
        return [
            (index, action)
            for index, subspace_actions in enumerate(actions_by_subspace)
            for action in subspace_actions
        ]
    if isinstance(space, spaces.Tuple):
        return _enumerate_product([enumerate_actions(subspace) for subspace in space.spaces])
    if isinstance(space, spaces.Dict):
        actions = _enumerate_product([enumerate_actions(subspace) for subspace in space.values()])
        return [dict(zip(space.keys(), action, strict=True)) for action in actions]
    low, high = _get_integer_bounds(space)
    ranges = [
        range(int(minimum), int(maximum) + 1)
        for minimum, maximum in zip(low.flat, high.flat, strict=True)
    ]
    for values in ranges:
        _check_action_count(values.stop - values.start)  # `len` overflows on a range of int64
    return [
        np.array(action, space.dtype).reshape(low.shape) for action in _enumerate_product(ranges)
    ]


def _get_integer_bounds(space: gym.Space[Any]) -> tuple[Indices, Indices]:
    """Return the inclusive elementwise bounds of a space of integer arrays."""
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    if isinstance(space, spaces.Box) and space.dtype is not None and space.dtype.kind in "iub":
        return space.low, space.high
    raise ModelError(f"the action space {space} is continuous or cannot be enumerated")


def _enumerate_product(factors: Sequence[Sequence[object]]) -> list[tuple[object, ...]]:
    _check_action_count(math.prod(map(len, factors)))
    return list(itertools.product(*factors))


def _check_action_count(action_count: int) -> None:
    if action_count > _MAX_ACTIONS:
        raise ModelError(
            f"the action space has more than {_MAX_ACTIONS:,} actions, which is the limit for "
            "enumeration"
        )
