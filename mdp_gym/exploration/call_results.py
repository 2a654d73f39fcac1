"""Parse and validate the return values of an env's `reset` and `step`."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..envs.space_mapping import make_observation_key
from ..utils.text_formatting import format_label
from .exceptions import ExplorationError


class CallResult(NamedTuple):
    """The result of `step`, or of `reset` with a reward of 0. The values are not converted."""

    observation: Any
    reward: Any
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]


def parse_reset_result(return_value: object) -> CallResult:
    """Parse `(observation, info)`, or the bare observation of the legacy Gym API."""
    if return_value is None:
        raise ExplorationError("reset returned None. Return (observation, info)")
    observation = return_value
    info: Mapping[str, Any] | None = None
    if (
        type(return_value) is tuple
        and len(return_value) == 2
        and isinstance(return_value[1], Mapping | None)
    ):
        observation, info = return_value
    return CallResult(observation, reward=0.0, terminated=False, truncated=False, info=info or {})


def parse_step_result(return_value: object) -> CallResult:
    """Parse the five values of `step`, or the four of the legacy Gym API, without `truncated`."""
    if not isinstance(return_value, tuple | list) or len(return_value) not in (4, 5):
        raise ExplorationError(
            f"step returned {format_label(repr(return_value))}. Return (observation, reward, "
            "terminated, truncated, info)"
        )
    observation, reward, terminated, *truncated, info = return_value
    return CallResult(observation, reward, terminated, any(truncated), info or {})


def parse_observation(observation: object) -> Hashable:
    """Return the key of `observation`, or raise `ExplorationError` if it cannot be compared."""
    try:
        key = make_observation_key(observation)
        hash(key)
    except TypeError, ValueError:
        raise ExplorationError(
            f"the observation {format_label(repr(observation))} cannot be compared with others. "
            "Return numbers, strings or numpy arrays, or tuples or dicts of those"
        ) from None
    return key


def parse_reward(reward: Any) -> float:
    """Convert `reward` to a float, or raise `ExplorationError` if it is not a single number."""
    if type(reward) not in (float, int) and np.size(reward) != 1:
        raise ExplorationError(
            f"the reward is a vector, {format_label(reward)}. Convert it to a scalar, for example "
            "with gymnasium.wrappers.TransformReward or mo_gymnasium's LinearReward"
        )
    try:
        return _to_float(reward)
    except TypeError, ValueError:
        raise ExplorationError(
            f"the reward is {format_label(repr(reward))}. Return a number"
        ) from None


def parse_measures(info: Mapping[str, Any], names: Iterable[str]) -> tuple[float, ...]:
    """Return the value in `info` of each of `names`. A missing key counts as 0."""
    values = []
    for name in names:
        raw_value = info.get(name, 0.0)
        try:
            values.append(_to_float(raw_value))
        except TypeError, ValueError:
            raise ExplorationError(
                f"info[{name!r}] must be a single number, got {format_label(repr(raw_value))}"
            ) from None
    return tuple(values)


def _to_float(value: Any) -> float:
    return float(value.item() if isinstance(value, np.ndarray) else value)
