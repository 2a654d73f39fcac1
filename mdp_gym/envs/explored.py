"""The env that `explore` returns, and the labels of an env's observation and action indices."""

from copy import deepcopy
from typing import Any

import numpy as np

from ..model import Model
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Env, Labels, Mask
from .action_masks import encode_action_mask
from .env import MDPEnv
from .space_mapping import SpaceMapping, enumerate_actions, is_index_space, make_label
from .wrapper_inspection import get_action_layers


class ExploredEnv(MDPEnv):
    """An env that samples an extracted model, in the spaces of the env that was explored.

    ## Description

    `explore` returns this env. It has the transition distribution of the original env, but does
    not run that env's code.

    ## Action Space

    That of the original env.

    ## Observation Space

    That of the original env. Several model states may have the same observation.

    ## Rewards

    Those of the original env.

    ## Starting State

    Sampled from `model.start`. `reset(options={"state": label})` selects a model state instead.

    ## Episode End

    - Termination: the sampled outcome terminates, and its state is not a truncating one.
    - Truncation: the next state is marked in `space_mapping.is_truncating`.

    ## Information

    The keys of `MDPEnv`. `action_mask` is the original env's mask, if its `info` had one.

    ## Arguments

    Args:
        model: The extracted model.
        space_mapping: The mapping between the model's indices and the original env's spaces.

    ## References

    `explore` describes how the model is extracted and verified.
    """

    def __init__(self, model: Model, space_mapping: SpaceMapping) -> None:
        super().__init__(model)
        self.space_mapping = space_mapping
        self.observation_space = deepcopy(space_mapping.observation_space)
        self.action_space = deepcopy(space_mapping.action_space)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode as `MDPEnv.reset` does, but return the original env's observation."""
        state, info = super().reset(seed=seed, options=options)
        self._set_original_action_mask(info, state)
        return self._copy_observation(state), info

    def step(self, action: object) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Sample an outcome as `MDPEnv.step` does, but in the original env's spaces."""
        action_index = self.space_mapping.get_action_index(action)
        if action_index is None:
            raise ModelError(f"action {action!r} is not in the action space {self.action_space}")
        state, reward, done, _, info = super().step(action_index)
        truncated = bool(self.space_mapping.is_truncating[state])
        self._set_original_action_mask(info, state)
        return self._copy_observation(state), reward, done and not truncated, truncated, info

    def action_masks(self) -> Mask:
        """Return the available actions, in sb3-contrib's layout for the action space."""
        return encode_action_mask(self.action_space, super().action_masks())

    def _set_original_action_mask(self, info: dict[str, Any], state: int) -> None:
        mask = self.space_mapping.get_action_mask(state)
        if mask is not None:
            info["action_mask"] = np.array(mask, dtype=np.int8)

    def _copy_observation(self, state: int) -> object:
        """Return the observation of `state`, copied because the caller may mutate it."""
        observation = self.space_mapping.get_observation(state)
        return observation if type(observation) is int else deepcopy(observation)


def get_index_labels(env: Env, max_depth: int | None = None) -> tuple[Labels | None, Labels]:
    """Return the labels of the observations and of the actions of `env`.

    The observation labels are None unless the observations are indices. The labels of an `MDPEnv`
    apply through any wrappers that leave the corresponding space unchanged. Its action labels
    apply only if it is among the first `max_depth` action layers.
    """
    return _get_observation_labels(env), _get_action_labels(env, max_depth)


def _get_observation_labels(env: Env) -> Labels | None:
    base_env = env.unwrapped
    space = env.observation_space
    if not is_index_space(space):
        return None
    if isinstance(base_env, MDPEnv) and space == base_env.observation_space:
        if not isinstance(base_env, ExploredEnv):
            return base_env.model.states
        if base_env.space_mapping.has_index_observations:
            return base_env.space_mapping.observation_labels
    return range(int(space.n))


def _get_action_labels(env: Env, max_depth: int | None) -> Labels:
    layer = get_action_layers(env)[:max_depth][-1]
    space = env.action_space
    if isinstance(layer, MDPEnv):
        return layer.model.actions
    if is_index_space(space):
        return range(int(space.n))
    return tuple(map(make_label, enumerate_actions(space)))


def get_space_mapping(env: Env) -> SpaceMapping | None:
    """Return the space mapping if `env` is or wraps an `ExploredEnv`, and None otherwise."""
    return env.unwrapped.space_mapping if isinstance(env.unwrapped, ExploredEnv) else None
