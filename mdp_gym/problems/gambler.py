"""The gambler's problem: bet on coin flips until the capital is 0 or reaches a goal."""

from functools import partial
from typing import Any

import numpy as np

from ..utils.argument_checks import (
    MAX_OUTCOMES,
    check_count,
    check_fraction,
    check_size,
)
from ..utils.type_aliases import Indices
from .registration import make_vector_env, register_env
from .rendered_envs import LineEnv
lazy from ..builders.step_functions import from_function


class GamblerEnv(LineEnv):
    """The gambler's problem, registered as `mdp_gym/Gambler-v0`.

    ## Description

    The gambler wins or loses the stake on each flip. A state's value is the probability of reaching
    the goal.

    ## Action Space

    `Discrete(max_stake)`. Action `a` stakes `a + 1`. A stake is available if it exceeds neither the
    capital nor the distance to the goal.

    ## Observation Space

    `Discrete(goal + 1)`: the capital.

    ## Rewards

    1 on reaching the goal, and 0 otherwise.

    ## Starting State

    `initial_capital`.

    ## Episode End

    Termination at capital 0 or `goal`.

    ## Arguments

    Args:
        goal: The target capital, at least 2.
        win_prob: Probability of winning a flip.
        initial_capital: The starting capital. None means `goal // 2`.
        max_stake: The largest stake. None means `goal // 2`, with which the model grows
            quadratically in `goal`.
        invalid_action_reward: Reward of an unavailable action, which terminates the episode. If
            None, such an action raises `ModelError`.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Sutton and Barto (2018), *Reinforcement Learning: An Introduction*, second edition, example 4.3.
    """

    POSITION_NAME = "capital"

    def __init__(
        self,
        goal: int = 100,
        *,
        win_prob: float = 0.4,
        initial_capital: int | None = None,
        max_stake: int | None = None,
        invalid_action_reward: float | None = -1.0,
        discount: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        goal = check_count("goal", goal, minimum=2)
        win_prob = check_fraction("win_prob", win_prob)
        max_stake = goal // 2 if max_stake is None else check_count("max_stake", max_stake)
        check_size("state-action pairs (goal x max_stake)", goal * max_stake, MAX_OUTCOMES // 2)

        def step(state: Any, stake: Indices, sign: Indices) -> tuple[object, ...]:
            is_available = stake <= np.minimum(state.capital, goal - state.capital)
            capital = state.capital + sign * stake
            probability = np.where(sign > 0, win_prob, 1 - win_prob) * is_available
            return (capital,), probability, capital == goal

        model = from_function(
            step,
            states={"capital": range(goal + 1)},
            actions=range(1, max_stake + 1),
            events=(-1, 1),
            start=goal // 2 if initial_capital is None else initial_capital,
            ends=(0, goal),
            discount=discount,
        )
        super().__init__(
            model, invalid_action_reward=invalid_action_reward, render_mode=render_mode
        )


make_vector = partial(make_vector_env, GamblerEnv)
register_env("mdp_gym/Gambler-v0", GamblerEnv)
