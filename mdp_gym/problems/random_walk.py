"""The random walk: a chain with a terminal state on each side."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..utils.argument_checks import (
    check_count,
    check_finite,
)
from ..utils.type_aliases import Indices
from .registration import make_vector_env, register_env
from .rendered_envs import LineEnv
lazy from ..builders.step_functions import from_function


class RandomWalkEnv(LineEnv):
    """The random walk, registered as `mdp_gym/RandomWalk-v0`.

    ## Description

    Under the uniformly random policy this is the standard prediction problem, whose values are
    linear in the position.

    ## Action Space

    `Discrete(2)`: 0 is `"left"` and 1 is `"right"`. Moves are deterministic.

    ## Observation Space

    `Discrete(length + 2)`: the position. Positions 0 and `length + 1` are terminal.

    ## Rewards

    `left_reward` or `right_reward` on entering a terminal position, and 0 otherwise.

    ## Starting State

    The middle position.

    ## Episode End

    Termination in either terminal position.

    ## Arguments

    Args:
        length: Number of nonterminal positions.
        left_reward: Reward of entering position 0.
        right_reward: Reward of entering the last position.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Sutton and Barto (2018), *Reinforcement Learning: An Introduction*, second edition, example 7.1.
    """

    def __init__(
        self,
        length: int = 19,
        *,
        left_reward: float = -1.0,
        right_reward: float = 1.0,
        discount: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        last_position = check_count("length", length) + 1
        left_reward = check_finite("left_reward", left_reward)
        right_reward = check_finite("right_reward", right_reward)

        def step(state: Any, action: NDArray[np.str_], event: Indices) -> tuple[object, ...]:
            position = state.position + np.where(action == "left", -1, 1)
            reward = left_reward * (position == 0) + right_reward * (position == last_position)
            return (position,), 1.0, reward

        model = from_function(
            step,
            states={"position": range(last_position + 1)},
            actions=("left", "right"),
            events=range(1),
            start=last_position // 2,
            ends=(0, last_position),
            discount=discount,
        )
        super().__init__(model, render_mode=render_mode)


make_vector = partial(make_vector_env, RandomWalkEnv)
register_env("mdp_gym/RandomWalk-v0", RandomWalkEnv)
