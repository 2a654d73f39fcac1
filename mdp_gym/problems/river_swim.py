"""RiverSwim: a chain whose large reward lies against the current."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..utils.argument_checks import (
    check_count,
    check_finite,
    check_fraction,
)
from ..utils.type_aliases import Indices
from .registration import make_vector_env, register_env
from .rendered_envs import LineEnv
lazy from ..builders.step_functions import from_function


class RiverSwimEnv(LineEnv):
    """RiverSwim, registered as `mdp_gym/RiverSwim-v0`.

    ## Description

    A swimmer can drift left to a small reward, or swim right against the current to a large one.
    Epsilon-greedy exploration rarely finds the latter.

    ## Action Space

    `Discrete(2)`:

    - 0, `"left"`: move left.
    - 1, `"right"`: move right with `forward_prob`, move left with `backward_prob`, and otherwise
      stay. At the banks, `bank_prob` applies instead.

    ## Observation Space

    `Discrete(num_states)`: the position.

    ## Rewards

    `left_reward` for `"left"` at position 0, and `right_reward` for `"right"` at the last position.

    ## Starting State

    Position 0.

    ## Episode End

    Truncation after 20 steps. For a longer river, pass a larger `max_episode_steps` to `gym.make`.

    ## Arguments

    Args:
        num_states: Number of positions, at least 2.
        forward_prob: Probability that swimming right moves right, between the banks.
        backward_prob: Probability that it moves left, between the banks.
        bank_prob: Probability that it leaves the left bank, or stays at the right bank.
        left_reward: Reward at the left bank.
        right_reward: Reward at the right bank.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Osband, Russo and Van Roy (2013), *(More) efficient reinforcement learning via posterior
    sampling*.
    """

    def __init__(
        self,
        num_states: int = 6,
        *,
        forward_prob: float = 0.35,
        backward_prob: float = 0.05,
        bank_prob: float = 0.6,
        left_reward: float = 0.005,
        right_reward: float = 1.0,
        discount: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        last_position = check_count("num_states", num_states, minimum=2) - 1
        forward_prob = check_fraction("forward_prob", forward_prob)
        backward_prob = check_fraction("backward_prob", backward_prob)
        move_prob = check_fraction("forward_prob + backward_prob", forward_prob + backward_prob)
        bank_prob = check_fraction("bank_prob", bank_prob)
        left_reward = check_finite("left_reward", left_reward)
        right_reward = check_finite("right_reward", right_reward)
        # The probabilities of the moves -1, 0 and 1.
        drift_probs = np.array([1.0, 0.0, 0.0])
        swim_probs = np.array([backward_prob, 1 - move_prob, forward_prob])
        left_bank_probs = np.array([0.0, 1 - bank_prob, bank_prob])
        right_bank_probs = np.array([1 - bank_prob, bank_prob, 0.0])

        def step(state: Any, action: NDArray[np.str_], move: Indices) -> tuple[object, ...]:
            is_drifting = action == "left"
            is_left_bank = state.position == 0
            is_right_bank = state.position == last_position
            probability = np.select(
                [is_drifting, is_left_bank, is_right_bank],
                [drift_probs, left_bank_probs, right_bank_probs],
                swim_probs,
            )
            reward = np.where(is_drifting, left_reward * is_left_bank, right_reward * is_right_bank)
            return (np.clip(state.position + move, 0, last_position),), probability, reward

        model = from_function(
            step,
            states={"position": range(num_states)},
            actions=("left", "right"),
            events=(-1, 0, 1),
            start=0,
            discount=discount,
        )
        super().__init__(model, render_mode=render_mode)


make_vector = partial(make_vector_env, RiverSwimEnv)
register_env("mdp_gym/RiverSwim-v0", RiverSwimEnv, max_episode_steps=20)
