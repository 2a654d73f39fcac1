"""The description of a continuous state space, and those of Gymnasium's classic control envs."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..envs.wrapper_inspection import Origin, get_origin
from ..utils.type_aliases import Env, Floats

type Bounds = Mapping[str, tuple[float, float]] | Sequence[tuple[float, float]]
type StateSetter = Callable[[Any, Floats], object]
type Conversion = Callable[[Any], ArrayLike]

_FULL_CIRCLE = (-math.pi, math.pi)


class StateSpace(NamedTuple):
    """The defaults of the arguments of `discretize`, which documents them."""

    bins: int | Sequence[int] | None = None
    bounds: Bounds | None = None
    periodic: Sequence[str | int] = ()
    actions: Sequence[Any] | None = None
    set_state: StateSetter | None = None
    to_state: Conversion = np.ravel
    to_observation: Conversion = np.ravel
    discount: float = 1.0


def get_default_state_space(env: Env) -> StateSpace:
    """Return the state space of a classic control env or its subclass, and otherwise a blank."""
    base_env = env.unwrapped
    for cls in type(base_env).__mro__:
        if describe := _DESCRIPTIONS.get(get_origin(cls)):
            return describe(base_env)
    return StateSpace()


def _set_state_attribute(env: Any, state: Floats) -> None:
    env.state = state


def _decode_angles(observation: Floats) -> Floats:
    """Convert a cosine and a sine for each angle, followed by their velocities, to the state."""
    velocity_offset = 2 * len(observation) // 3
    angles = np.arctan2(observation[1:velocity_offset:2], observation[:velocity_offset:2])
    return np.concatenate([angles, observation[velocity_offset:]])


def _encode_angles(state: Floats) -> Floats:
    """Invert `_decode_angles`."""
    values = state.tolist()
    angle_count = len(values) // 2
    pairs = [function(angle) for angle in values[:angle_count] for function in (math.cos, math.sin)]
    return np.array(pairs + values[angle_count:])


def _describe_mountain_car(env: Any) -> StateSpace:
    bounds = {
        "position": (env.min_position, env.max_position),
        "velocity": (-env.max_speed, env.max_speed),
    }
    return StateSpace(bins=100, bounds=bounds, set_state=_set_state_attribute)


def _describe_continuous_mountain_car(env: Any) -> StateSpace:
    forces = np.linspace(env.min_action, env.max_action, 9).tolist()
    # At discount 1, the cheapest way to the goal takes longer than the time limit.
    return _describe_mountain_car(env)._replace(actions=forces, discount=0.999)


def _describe_cart_pole(env: Any) -> StateSpace:
    # The velocities are unbounded, but a pole that exceeds these bounds cannot be recovered.
    bounds = {
        "position": (-env.x_threshold, env.x_threshold),
        "velocity": (-3.0, 3.0),
        "angle": (-env.theta_threshold_radians, env.theta_threshold_radians),
        "angular_velocity": (-3.0, 3.0),
    }
    return StateSpace(bins=11, bounds=bounds, set_state=_set_state_attribute, discount=0.99)


def _describe_pendulum(env: Any) -> StateSpace:
    return StateSpace(
        bins=(60, 61),
        bounds={"angle": _FULL_CIRCLE, "angular_velocity": (-env.max_speed, env.max_speed)},
        periodic=("angle",),
        actions=np.linspace(-env.max_torque, env.max_torque, 5).tolist(),
        set_state=_set_state_attribute,
        to_state=_decode_angles,
        to_observation=_encode_angles,
        discount=0.99,
    )


def _describe_acrobot(env: Any) -> StateSpace:
    # A swing-up stays far below the env's velocity limits, so the grid covers only part of them.
    bounds = {
        "first_angle": _FULL_CIRCLE,
        "second_angle": _FULL_CIRCLE,
        "first_velocity": (-5.0, 5.0),
        "second_velocity": (-9.0, 9.0),
    }
    return StateSpace(
        bins=(16, 16, 13, 13),
        bounds=bounds,
        periodic=("first_angle", "second_angle"),
        set_state=_set_state_attribute,
        to_state=_decode_angles,
        to_observation=_encode_angles,
    )


_DESCRIPTIONS: dict[Origin, Callable[[Any], StateSpace]] = {
    Origin("gymnasium", "MountainCarEnv"): _describe_mountain_car,
    Origin("gymnasium", "Continuous_MountainCarEnv"): _describe_continuous_mountain_car,
    Origin("gymnasium", "CartPoleEnv"): _describe_cart_pole,
    Origin("gymnasium", "PendulumEnv"): _describe_pendulum,
    Origin("gymnasium", "AcrobotEnv"): _describe_acrobot,
}
