"""Convert a Stable-Baselines3 vector env to a single Gymnasium env.

The result wraps the first sub-env and applies the vector wrappers' observation transforms, because
a policy that was trained on the vector env expects transformed observations. Classes are matched
by name, so that Stable-Baselines3 is never imported.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from ..envs.wrapper_inspection import get_origin
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Env


def to_single_env(env: Any) -> Env:
    """Return `env` if it is a Gymnasium env, or else the equivalent of its first sub-env.

    Raises:
        ModelError: `env` is neither a Gymnasium env nor a supported vector env.
    """
    if isinstance(env, gym.Env):
        return env
    package, class_name = get_origin(type(env))
    match class_name if package == "stable_baselines3" else None:
        case "DummyVecEnv":
            return to_single_env(env.envs[0])
        case "VecCheckNan" | "VecMonitor" | "VecVideoRecorder":
            return to_single_env(env.venv)
        case "VecNormalize" if not env.norm_obs:  # Scores always use unnormalized rewards.
            return to_single_env(env.venv)
        case "VecNormalize":
            statistics = deepcopy(env.obs_rms)  # Further training updates the original.
            transform = partial(_normalize_observation, statistics, env.epsilon, env.clip_obs)
            return _wrap_with_transform(env, transform)
        case "VecTransposeImage" if env.skip:
            return to_single_env(env.venv)
        case "VecTransposeImage":
            image_keys = getattr(env, "image_space_keys", None)
            return _wrap_with_transform(env, partial(_move_channels_first, image_keys))
        case "VecFrameStack":
            return _FrameStack(to_single_env(env.venv), env.stacked_obs)
    raise ModelError(f"a {class_name} is not a single env: {_suggest_fix(env, class_name)}")


def is_env(value: object) -> bool:
    """Return whether `value` is a Gymnasium env, or a vector env of any library."""
    return isinstance(value, gym.Env) or hasattr(value, "num_envs")


def _suggest_fix(env: object, class_name: str) -> str:
    if class_name == "SubprocVecEnv":
        return "replace it with a DummyVecEnv, under the same wrappers"
    if hasattr(env, "venv") or isinstance(env, gym.vector.VectorWrapper):
        return "pass one env, with Gymnasium wrappers equivalent to the vector wrappers"
    return "pass one of its sub-envs, with all of that env's wrappers"


def _wrap_with_transform(vector_wrapper: Any, transform: Callable[[Any], Any]) -> Env:
    inner_env = to_single_env(vector_wrapper.venv)
    return gym.wrappers.TransformObservation(inner_env, transform, vector_wrapper.observation_space)


def _normalize_observation(statistics: Any, epsilon: float, clip: float, observation: Any) -> Any:
    if isinstance(statistics, dict):
        return observation | {
            key: _normalize_observation(key_statistics, epsilon, clip, observation[key])
            for key, key_statistics in statistics.items()
        }
    standardized = (observation - statistics.mean) / np.sqrt(statistics.var + epsilon)
    return np.clip(standardized, -clip, clip).astype(np.float32)


def _move_channels_first(image_keys: list[str] | None, observation: Any) -> Any:
    if image_keys is None:
        return np.moveaxis(observation, -1, 0)
    return observation | {key: np.moveaxis(observation[key], -1, 0) for key in image_keys}


class _FrameStack(gym.Wrapper[Any, Any, Any, Any]):
    """Concatenates the latest observations as `VecFrameStack` does, zero-padded after a reset."""

    def __init__(self, env: Env, stacked_observations: Any) -> None:
        super().__init__(env)
        self.observation_space = stacked_observations.stacked_observation_space
        # A Dict space has one stack per key. Any other space has one stack, stored under None.
        stacks = getattr(
            stacked_observations, "sub_stacked_observations", {None: stacked_observations}
        )
        self._axis_by_key = {key: stack.repeat_axis for key, stack in stacks.items()}
        self._frame_count = stacked_observations.n_stack
        self._previous_frames: tuple[Any, ...] = ()

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._previous_frames = ()
        return self._push_frame(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._push_frame(observation), reward, terminated, truncated, info

    def _push_frame(self, observation: Any) -> Any:
        """Append `observation` to the stack, and return the stacked observation."""
        frames = (*self._previous_frames, deepcopy(observation))
        # Keep only the frames that appear again, since any other would enlarge the env's state.
        self._previous_frames = frames[max(len(frames) + 1 - self._frame_count, 0) :]
        space: Any = self.observation_space
        if None in self._axis_by_key:
            return self._concatenate_frames(list(frames), self._axis_by_key[None], space)
        return {
            key: self._concatenate_frames([frame[key] for frame in frames], axis, space[key])
            for key, axis in self._axis_by_key.items()
        }

    def _concatenate_frames(
        self, frames: list[NDArray[Any]], axis: int, space: gym.Space[Any]
    ) -> NDArray[Any]:
        padding = [np.zeros_like(frames[0])] * (self._frame_count - len(frames))
        return np.concatenate(padding + frames, axis=axis).astype(space.dtype)
