"""The relation between an empirical model and the spaces of the env that it was logged from."""

from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..axes import Axis, LoggedLabels, is_integer
from ..builders.empirical_model import Encoding
from ..labelled_data import as_label_mapping
from ..model import Model
from ..utils.argument_checks import ModelError
from ..utils.text_formatting import format_label
from ..utils.type_aliases import Env, Labels
from .explored import get_index_labels
from .space_mapping import SpaceMapping, enumerate_actions, make_label

_START_HINT = "Omit start, and pass state labels to the model's with_start"

_mapping_cache: WeakKeyDictionary[Model, SpaceMapping | None] = WeakKeyDictionary()


class LoggedSpaces:
    """Validates logged observations and actions against the spaces of `env`, and indexes them."""

    def __init__(self, env: Env) -> None:
        self._observation_space = env.observation_space
        self._action_space = env.action_space
        self._state_labels, self._action_labels = get_index_labels(env)
        self._actions = enumerate_actions(env.action_space)
        self._action_indices = {
            make_label(action): index for index, action in enumerate(self._actions)
        }
        self._observations: dict[Hashable, Any] = {}

    def add_observation(self, observation: Any) -> Hashable:
        """Return the key of `observation`, or raise `ModelError` if it is outside the space."""
        key = observation if type(observation) is int else make_label(observation)
        if key not in self._observations:
            value = _restore_type(self._observation_space, observation)
            if not self._observation_space.contains(value):
                raise _make_space_error("observation", observation, self._observation_space)
            self._observations[key] = deepcopy(value)
        return key

    def get_action_key(self, action: Any) -> Hashable:
        """Return the key of `action`, or raise `ModelError` if it is outside the space."""
        key = action if type(action) is int else make_label(action)
        if key not in self._action_indices:
            raise _make_space_error("action", action, self._action_space)
        return key

    def parse_start(self, start: Any) -> Mapping[Hashable, float]:
        """Return the probabilities in `start`, which holds observations or labels, by key."""
        is_observation = isinstance(start, Mapping) and self._observation_space.contains(start)
        mapping = None if is_observation else as_label_mapping("start", start)
        states: Any = [start] if mapping is None else list(mapping)
        if self._state_labels is not None:
            axis = Axis("state", self._state_labels)
            if all(map(is_integer, states)):
                states = axis.resolve_integers("the start states", states, _START_HINT).tolist()
            else:
                states = axis.get_indices("start", states).tolist()
        probabilities = [1.0] if mapping is None else mapping.values()
        return dict(zip(map(self.add_observation, states), probabilities, strict=True))

    def encode_states(self, keys: Sequence[Any]) -> Encoding:
        """Index the observations `keys`: by their values if those are indices, or else in order."""
        labels: Labels
        if self._state_labels is None:
            labels = tuple(sorted(keys) if all(map(is_integer, keys)) else keys)
            indices = {key: index for index, key in enumerate(labels)}
        else:
            labels = self._state_labels
            indices = {key: int(key) for key in keys}
        values = {index: self._observations[key] for key, index in indices.items()}
        return Encoding(LoggedLabels(labels, values, self._observation_space), indices)

    def encode_actions(self) -> Encoding:
        """Index all actions of the env."""
        values = dict(enumerate(self._actions))
        labels = LoggedLabels(self._action_labels, values, self._action_space)
        return Encoding(labels, self._action_indices)


def get_logged_mapping(model: Model) -> SpaceMapping | None:
    """Return the mapping of an empirical model whose logged values are not its indices, or None."""
    if not model.is_logged:
        return None
    if model not in _mapping_cache:
        _mapping_cache[model] = _build_logged_mapping(model)
    return _mapping_cache[model]


def _build_logged_mapping(model: Model) -> SpaceMapping | None:
    observations = _list_logged_values(model.states)
    actions = _list_logged_values(model.actions)
    has_state_indices = _are_indices(observations, np.flatnonzero(~model.ends).tolist())
    has_action_indices = _are_indices(actions, range(len(actions)))
    if has_state_indices and has_action_indices:
        return None
    if has_state_indices:  # A terminal state may have any label.
        observations = list(range(model.num_states))
    return SpaceMapping(
        observation_space=_get_space(model.states, has_state_indices),
        action_space=_get_space(model.actions, has_action_indices),
        observations=observations,
        observation_labels=model.states,
        observation_indices=np.arange(model.num_states),
        is_truncating=np.zeros(model.num_states, dtype=bool),
        actions=actions,
        action_masks=[None],
        mask_indices=np.zeros(model.num_states, dtype=np.int64),
        step_counts=None,
    )


def _list_logged_values(labels: Labels) -> list[Any]:
    """Return the logged value of each index of `labels`, or the index if it has none."""
    values = labels.values if isinstance(labels, LoggedLabels) else {}
    return [values.get(index, index) for index in range(len(labels))]


def _get_space(labels: Labels, are_indices: bool) -> gym.Space[Any]:
    """Return the env's space. If it is unknown, return an index space or an unspecified one."""
    if isinstance(labels, LoggedLabels) and labels.space is not None:
        return labels.space
    return spaces.Discrete(len(labels)) if are_indices else gym.Space()


def _are_indices(values: list[Any], indices: Sequence[int]) -> bool:
    return all(is_integer(values[index]) and values[index] == index for index in indices)


def _restore_type(space: gym.Space[Any], value: Any) -> Any:
    """Undo the conversions of a table, which stores arrays as lists and integers as floats."""
    if isinstance(space, spaces.Discrete):
        number = make_label(value)
        is_whole = isinstance(number, int) or (isinstance(number, float) and number.is_integer())
        return int(value) if is_whole else value
    if (
        isinstance(space, spaces.Tuple)
        and isinstance(value, list | np.ndarray)
        and len(value) == len(space)
    ):
        return tuple(map(_restore_type, space.spaces, value))
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        array = np.asarray(value, dtype=space.dtype)
        return array if np.array_equal(array, value) else value
    return value


def _make_space_error(noun: str, value: object, space: gym.Space[Any]) -> ModelError:
    return ModelError(
        f"the {noun} {format_label(repr(value))} is not in the env's {noun} space, {space}. For "
        "rows of labels, omit env="
    )
