"""A gridworld that is defined by a text map."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..utils.argument_checks import (
    ModelError,
    check_finite,
    check_fraction,
)
from ..utils.type_aliases import Floats, Indices
from .grid_layouts import START_SYMBOL, parse_layout
from .registration import make_vector_env, register_env
from .rendered_envs import WALL_SYMBOL, GridEnv
lazy from ..builders.step_functions import from_function

_ACTIONS = ("up", "right", "down", "left")
_ROW_STEPS = np.array([-1, 0, 1, 0])
_COLUMN_STEPS = np.array([0, 1, 0, -1])
# The probability that a slip turns the move clockwise by 0, 90, 180 and 270 degrees.
_SLIP_PROBS = {"sideways": (0.0, 0.5, 0.0, 0.5), "uniform": (0.25, 0.25, 0.25, 0.25)}
_DEFAULT_TERMINAL_REWARDS = frozendict({"G": 1.0, "X": -1.0})


class GridWorldEnv(GridEnv):
    """A gridworld from a text map, registered as `mdp_gym/GridWorld-v0`.

    ## Description

    In the map, `.` is an empty cell, `#` a wall and `S` a start cell. Each key of
    `terminal_rewards` marks a terminal cell. Spaces are ignored. A move into a wall or off the map
    stays in its cell.

    ## Action Space

    `Discrete(4)`: `"up"`, `"right"`, `"down"` and `"left"`.

    ## Observation Space

    `Discrete(rows * columns)`: `row * columns + column`. Walls are unreachable terminal states.

    ## Rewards

    `step_reward` for every step, plus the cell's reward on entering a terminal cell.

    ## Starting State

    A uniformly random start cell.

    ## Episode End

    Termination in a terminal cell.

    ## Arguments

    Args:
        layout: The map, as one string with a line per row or as a list of rows. `"4x3"` and `"four-
            rooms"` are predefined.
        terminal_rewards: The reward of each terminal symbol.
        step_reward: Reward of every step.
        slip_prob: Probability that the move is replaced by a random one.
        slip: The distribution of that move: `"sideways"` or, over all four, `"uniform"`.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Russell and Norvig, *Artificial Intelligence: A Modern Approach*, for the 4 x 3 world. Sutton,
    Precup and Singh (1999), *Between MDPs and semi-MDPs*, for the four rooms.
    """

    def __init__(
        self,
        layout: str | Sequence[str] = "4x3",
        *,
        terminal_rewards: Mapping[str, float] = _DEFAULT_TERMINAL_REWARDS,
        step_reward: float = -0.04,
        slip_prob: float = 0.2,
        slip: Literal["sideways", "uniform"] = "sideways",
        discount: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        self._symbols = parse_layout(layout, terminal_rewards)
        self.shape = row_count, column_count = self._symbols.shape
        is_wall = self._symbols == WALL_SYMBOL
        is_blocked = np.pad(is_wall, 1, constant_values=True)
        is_terminal = is_wall | np.isin(self._symbols, list(terminal_rewards))
        entry_rewards = np.full(self.shape, check_finite("step_reward", step_reward))
        for symbol, reward in terminal_rewards.items():
            entry_rewards[self._symbols == symbol] += check_finite(f"reward of {symbol!r}", reward)
        direction_probs = _compute_direction_probs(check_fraction("slip_prob", slip_prob), slip)

        def step(state: Any, action: NDArray[np.str_], direction: Indices) -> tuple[object, ...]:
            row = state.row + _ROW_STEPS[direction]
            column = state.column + _COLUMN_STEPS[direction]
            stays = is_blocked[row + 1, column + 1]
            row = np.where(stays, state.row, row)
            column = np.where(stays, state.column, column)
            return (row, column), direction_probs, entry_rewards[row, column]

        start_cells = np.argwhere(self._symbols == START_SYMBOL).tolist()
        model = from_function(
            step,
            states={"row": range(row_count), "column": range(column_count)},
            actions=_ACTIONS,
            events=range(len(_ACTIONS)),
            start=dict.fromkeys(map(tuple, start_cells), 1 / len(start_cells)),
            ends=lambda state: is_terminal[state.row, state.column],
            discount=discount,
        )
        super().__init__(model, render_mode=render_mode)

    def _get_symbol(self, row: int, column: int) -> str:
        return str(self._symbols[row, column])


def _compute_direction_probs(slip_prob: float, slip: str) -> Floats:
    """Return the probability of each actual direction (columns) under each action (rows)."""
    if slip not in _SLIP_PROBS:
        raise ModelError(f"slip must be one of {list(_SLIP_PROBS)}, got {slip!r}")
    turn_probs = slip_prob * np.array(_SLIP_PROBS[slip])
    turn_probs[0] += 1 - slip_prob
    return np.array([np.roll(turn_probs, action) for action in range(len(_ACTIONS))])


make_vector = partial(make_vector_env, GridWorldEnv)
register_env("mdp_gym/GridWorld-v0", GridWorldEnv)
