"""DeepSea: a test of directed exploration, with one rewarding path among 2^size."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..utils.argument_checks import (
    MAX_STATES,
    check_count,
    check_finite,
    check_size,
)
from ..utils.type_aliases import Indices
from .registration import make_vector_env, register_env
from .rendered_envs import EMPTY_SYMBOL, WALL_SYMBOL, GridEnv
lazy from ..builders.step_functions import from_function


class DeepSeaEnv(GridEnv):
    """DeepSea, registered as `mdp_gym/DeepSea-v0`.

    ## Description

    A diver descends one row per step, and moves one column left or right. Only moving right in
    every step reaches the treasure.

    ## Action Space

    `Discrete(2)`. Which action moves right is drawn for each cell from `seed`.

    ## Observation Space

    `Discrete((size + 1) * size)`: `row * size + column`. Cells above the diagonal are
    unreachable terminal states.

    ## Rewards

    Moving right costs `move_cost / size`. Moving right from the last column also gives
    `treasure_reward`.

    ## Starting State

    The top left cell.

    ## Episode End

    Termination after `size` steps.

    ## Arguments

    Args:
        size: Number of columns, and of steps in an episode.
        move_cost: Total cost of moving right in every step.
        treasure_reward: Reward of the treasure.
        seed: Seed of the action mapping.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Osband and others (2020), *Behaviour suite for reinforcement learning*.
    """

    def __init__(
        self,
        size: int = 10,
        *,
        move_cost: float = 0.01,
        treasure_reward: float = 1.0,
        seed: int = 0,
        discount: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        size = check_count("size", size)
        self.shape = size + 1, size
        check_size("states (size squared)", math.prod(self.shape), MAX_STATES)
        step_cost = check_finite("move_cost", move_cost) / size
        treasure_reward = check_finite("treasure_reward", treasure_reward)
        rng = np.random.default_rng(check_count("seed", seed, minimum=0))
        right_actions = rng.integers(2, size=(size, size))

        def step(state: Any, action: Indices, event: Indices) -> tuple[object, ...]:
            is_right = action == right_actions[state.row, state.column]
            column = np.clip(state.column + np.where(is_right, 1, -1), 0, size - 1)
            reward = is_right * (treasure_reward * (state.column == size - 1) - step_cost)
            return (state.row + 1, column), 1.0, reward

        model = from_function(
            step,
            states={"row": range(size + 1), "column": range(size)},
            actions=range(2),
            events=range(1),
            start=(0, 0),
            ends=lambda state: (state.row == size) | (state.column > state.row),
            discount=discount,
        )
        super().__init__(model, render_mode=render_mode)

    def _get_symbol(self, row: int, column: int) -> str:
        if column > row:  # unreachable
            return WALL_SYMBOL
        return "G" if (row + 1, column + 1) == self.shape else EMPTY_SYMBOL


make_vector = partial(make_vector_env, DeepSeaEnv)
register_env("mdp_gym/DeepSea-v0", DeepSeaEnv)
