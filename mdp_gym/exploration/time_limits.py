"""Keep the step counts of `TimeLimit` wrappers out of the state, if they only truncate."""

from contextlib import ExitStack
from typing import Any, NoReturn, SupportsFloat, cast

import gymnasium as gym

from ..envs.wrapper_inspection import preserves_step_count
from ..private_api.gymnasium_internals import TimeLimitReplacement, get_max_episode_steps
from ..utils.type_aliases import Env
from .exceptions import TimeLimitAffectsDynamics


class TimeLimitProxy(TimeLimitReplacement):
    """Replaces a `TimeLimit` during the search, and truncates only on request.

    Attributes:
        force_truncation: Whether `step` reports truncation.
        step_call_count: Number of `step` calls since the enumerator last cleared it.
    """

    # These change during the search, but are not part of the env's state.
    CONTROL_ATTRIBUTES = ("force_truncation", "step_call_count")

    force_truncation = False
    step_call_count = 0

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the wrapped env, and count the call."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.step_call_count += 1
        return observation, reward, terminated, truncated or self.force_truncation, info

    def get_elapsed_steps(self) -> NoReturn:
        """Raise `TimeLimitAffectsDynamics`, since another layer reads the step count."""
        raise TimeLimitAffectsDynamics


class TimeLimitPatcher:
    """Turns every `TimeLimit` in `layers` into a `TimeLimitProxy`, until `exit_stack` closes.

    Attributes:
        max_episode_steps: The smallest of the limits, or None if there is none.
        proxies: The patched wrappers.
        proxies_to_check: Those of `proxies` that are inside a wrapper with a custom `step`, which
            may take several inner steps or react to truncation.
    """

    def __init__(self, layers: list[Env], exit_stack: ExitStack) -> None:
        self.proxies: list[TimeLimitProxy] = []
        self.proxies_to_check: list[TimeLimitProxy] = []
        is_inside_custom_step = False
        for layer in layers:
            if type(layer) is gym.wrappers.TimeLimit:
                proxy = _convert_to_proxy(layer, exit_stack)
                self.proxies.append(proxy)
                if is_inside_custom_step:
                    self.proxies_to_check.append(proxy)
            elif not preserves_step_count(layer):
                is_inside_custom_step = True
        self.max_episode_steps = min(map(get_max_episode_steps, self.proxies), default=None)


def _convert_to_proxy(time_limit: Env, exit_stack: ExitStack) -> TimeLimitProxy:
    # Changing the class, instead of the object, keeps every reference to the wrapper valid.
    exit_stack.callback(setattr, time_limit, "__class__", type(time_limit))
    time_limit.__class__ = TimeLimitProxy
    return cast(TimeLimitProxy, time_limit)
