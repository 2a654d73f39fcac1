"""Classification of an env's wrappers and subclasses by their effect on its dynamics.

A wrapper is classified by the class that defines its `step` and `reset`, not by `isinstance`,
because a subclass or an instance attribute can override either method. The classes are an
allow-list, because those that change the MDP, such as `NormalizeReward`, have no common base class.
"""

import os
from collections.abc import Callable
from itertools import pairwise
from types import MethodType, ModuleType
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import wrappers

from ..private_api.gymnasium_internals import get_max_episode_steps
from ..utils.type_aliases import Env


class Origin(NamedTuple):
    """The top-level package and the name of a class, which identify it without an import."""

    package: str
    class_name: str


def get_origin(method_or_class: object) -> Origin:
    """Return the origin of a class, or of the class that defines a method."""
    module_name = getattr(method_or_class, "__module__", None) or ""
    qualified_name = getattr(method_or_class, "__qualname__", "")
    return Origin(module_name.partition(".")[0], qualified_name.partition(".")[0])


def _get_origins(*classes: type) -> set[Origin]:
    return set(map(get_origin, classes))


# Wrappers that open a window or write a video.
_RENDER_ORIGINS = _get_origins(wrappers.HumanRendering, wrappers.RecordVideo)
# Wrappers that validate or log calls. `register_monitoring_wrapper` adds to this set.
_monitoring_origins = {
    *_get_origins(wrappers.PassiveEnvChecker, wrappers.RenderCollection),
    Origin("stable_baselines3", "Monitor"),  # an optional dependency, so it is not imported
}
# The other wrappers that leave transitions and rewards unchanged.
_TRANSPARENT_ORIGINS = _get_origins(
    gym.Wrapper,
    wrappers.Autoreset,
    wrappers.OrderEnforcing,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)
# Wrappers that transform one value of each step.
_TRANSFORM_ORIGINS = _get_origins(gym.ActionWrapper, gym.ObservationWrapper, gym.RewardWrapper)


def register_monitoring_wrapper[T: type](wrapper_class: T) -> T:
    """Declare that `wrapper_class` only observes an env. Use this as a class decorator."""
    _monitoring_origins.add(get_origin(wrapper_class))
    return wrapper_class


def get_layers(env: Env) -> list[Env]:
    """Return the wrappers of `env` from the outermost inward, followed by the unwrapped env."""
    layers = [env]
    while isinstance(env, gym.Wrapper):
        env = env.env
        layers.append(env)
    return layers


def preserves_dynamics(wrapper: Env) -> bool:
    """Return whether `wrapper` is known to leave transitions and rewards unchanged."""
    return _is_transparent_method(wrapper.step) and _is_transparent_method(wrapper.reset)


def preserves_step_count(wrapper: Env) -> bool:
    """Return whether `wrapper` is known to step its env once per step and to forward truncation."""
    return _is_transparent_method(wrapper.step) or get_origin(wrapper.step) in _TRANSFORM_ORIGINS


def is_render_wrapper(layer: Env) -> bool:
    """Return whether `layer` only displays frames or records them to a video."""
    return get_origin(type(layer)) in _RENDER_ORIGINS and preserves_dynamics(layer)


def is_monitoring_wrapper(layer: Env) -> bool:
    """Return whether `layer` only validates or logs calls."""
    return get_origin(type(layer)) in _monitoring_origins and preserves_dynamics(layer)


def _is_transparent_method(method: object) -> bool:
    if isinstance(method, MethodType) and method.__func__ in (_forward_step, _forward_reset):
        return True
    origin = get_origin(method)
    return (
        origin in _TRANSPARENT_ORIGINS or origin in _RENDER_ORIGINS or origin in _monitoring_origins
    )


def bypass(wrapper: Env) -> None:
    """Make this `wrapper` instance forward `step` and `reset` directly to the env that it wraps."""
    vars(wrapper).update(
        step=MethodType(_forward_step, wrapper), reset=MethodType(_forward_reset, wrapper)
    )


def _forward_step(wrapper: gym.Wrapper[Any, Any, Any, Any], action: object) -> object:
    return wrapper.env.step(action)


def _forward_reset(wrapper: gym.Wrapper[Any, Any, Any, Any], **kwargs: Any) -> object:
    return wrapper.env.reset(**kwargs)


def is_defined_in_package(function: object, package: ModuleType) -> bool:
    """Return whether the source file of `function` is inside `package`.

    `__module__` is not used, because a copied or patched function may have the original's name.
    """
    code = getattr(function, "__code__", None)
    return code is not None and code.co_filename.startswith(package.__path__[0] + os.sep)


def uses_dynamics_from(layer: Env, env_class: type[Env]) -> bool:
    """Return whether `step` and `reset` of `layer` are those of `env_class`, bound to `layer`."""
    return (
        isinstance(layer, env_class)
        and _is_bound_method(layer.step, env_class.step, layer)
        and _is_bound_method(layer.reset, env_class.reset, layer)
    )


def _is_bound_method(method: object, function: object, instance: object) -> bool:
    return (
        isinstance(method, MethodType)
        and method.__func__ is function
        and method.__self__ is instance
    )


def get_action_layers(env: Env) -> list[Env]:
    """Return the layers of `env` down to the first wrapper that is known to change actions.

    The masks and labels of the layers under that wrapper do not describe the actions of `env`.
    """
    layers = get_layers(env)
    for depth, (wrapper, inner) in enumerate(pairwise(layers), start=1):
        if isinstance(wrapper, gym.ActionWrapper) or wrapper.action_space != inner.action_space:
            return layers[:depth]
    return layers


def find_action_masks_method(env: Env, max_depth: int | None = None) -> Callable[[], Any] | None:
    """Return the outermost `action_masks` among the first `max_depth` action layers of `env`."""
    layers = get_action_layers(env)[:max_depth]
    return next(filter(None, (getattr(layer, "action_masks", None) for layer in layers)), None)


def get_time_limit(env: Env) -> int | None:
    """Return the smallest step limit among the `TimeLimit` wrappers of `env`, or None."""
    time_limits = [
        get_max_episode_steps(layer)
        for layer in get_layers(env)
        if isinstance(layer, wrappers.TimeLimit)
    ]
    return min(time_limits, default=None)
