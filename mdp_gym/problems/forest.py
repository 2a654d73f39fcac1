"""Forest management: cut the stand for timber, or let it age at the risk of a fire."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..utils.argument_checks import (
    check_count,
    check_finite,
    check_fraction,
)
from .registration import make_vector_env, register_env
from .rendered_envs import LineEnv
lazy from ..builders.step_functions import from_function


class ForestEnv(LineEnv):
    """Forest management, registered as `mdp_gym/Forest-v0`.

    ## Description

    A stand ages by one class per step, up to the oldest class. Cutting it, or a fire, resets it to
    age 0.

    ## Action Space

    `Discrete(2)`: 0 is `"wait"` and 1 is `"cut"`.

    ## Observation Space

    `Discrete(num_states)`: the age class.

    ## Rewards

    - Wait: `wait_reward` in the oldest class, and 0 otherwise.
    - Cut: `cut_reward` in the oldest class, 0 at age 0, and 1 otherwise.

    ## Starting State

    Age 0.

    ## Episode End

    The task is continuing, and has no time limit.

    ## Arguments

    Args:
        num_states: Number of age classes, at least 2.
        fire_prob: Probability of a fire in a step that waits.
        wait_reward: Reward of waiting in the oldest class.
        cut_reward: Reward of cutting in the oldest class.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Chadès, Chapron, Cros, Garcia and Sabbadin (2014), *MDPtoolbox*: its forest example.
    """

    POSITION_NAME = "age"

    def __init__(
        self,
        num_states: int = 3,
        *,
        fire_prob: float = 0.1,
        wait_reward: float = 4.0,
        cut_reward: float = 2.0,
        discount: float = 0.9,
        render_mode: str | None = None,
    ) -> None:
        max_age = check_count("num_states", num_states, minimum=2) - 1
        fire_prob = check_fraction("fire_prob", fire_prob)
        wait_reward = check_finite("wait_reward", wait_reward)
        cut_reward = check_finite("cut_reward", cut_reward)

        def step(
            state: Any, action: NDArray[np.str_], weather: NDArray[np.str_]
        ) -> tuple[object, ...]:
            is_cut = action == "cut"
            is_fire = weather == "fire"
            is_oldest = state.age == max_age
            age = np.where(is_cut | is_fire, 0, np.minimum(state.age + 1, max_age))
            effective_fire_prob = np.where(is_cut, 0.0, fire_prob)
            probability = np.where(is_fire, effective_fire_prob, 1 - effective_fire_prob)
            timber_reward = np.where(is_oldest, cut_reward, state.age > 0)
            return (age,), probability, np.where(is_cut, timber_reward, wait_reward * is_oldest)

        model = from_function(
            step,
            states={"age": range(num_states)},
            actions=("wait", "cut"),
            events=("calm", "fire"),
            start=0,
            discount=discount,
        )
        super().__init__(model, render_mode=render_mode)


make_vector = partial(make_vector_env, ForestEnv)
register_env("mdp_gym/Forest-v0", ForestEnv)
