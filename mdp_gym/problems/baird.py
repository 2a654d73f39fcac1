"""Baird's counterexample, on which off-policy linear TD diverges."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..utils.argument_checks import (
    MAX_OUTCOMES,
    check_count,
    check_size,
)
from ..utils.type_aliases import Indices
from .registration import make_vector_env, register_env
from .rendered_envs import LineEnv
lazy from ..builders.step_functions import from_function


class BairdEnv(LineEnv):
    """Baird's counterexample, registered as `mdp_gym/Baird-v0`.

    ## Description

    All true values are 0, and `features` represents them exactly. Yet linear TD diverges when it
    evaluates the policy that always takes `"solid"` from a behavior policy that visits all states
    equally often.

    ## Action Space

    `Discrete(2)`:

    - 0, `"dashed"`: move to a uniformly random state other than the last.
    - 1, `"solid"`: move to the last state.

    ## Observation Space

    `Discrete(num_states)`: the state.

    ## Rewards

    Always 0.

    ## Starting State

    Uniformly random.

    ## Episode End

    The task is continuing, and has no time limit.

    ## Arguments

    Args:
        num_states: Number of states, at least 2. The model grows quadratically in it.
        discount: Discount factor in [0, 1] for planners and scores.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Attributes:
        features: The linear features, of shape `(num_states, num_states + 1)`.

    Raises:
        ModelError: An argument is invalid, or the model exceeds a size limit.

    ## References

    Sutton and Barto (2018), *Reinforcement Learning: An Introduction*, second edition, section
    11.2, after Baird (1995).
    """

    POSITION_NAME = "state"

    def __init__(
        self, num_states: int = 7, *, discount: float = 0.99, render_mode: str | None = None
    ) -> None:
        last_state = check_count("num_states", num_states, minimum=2) - 1
        check_size("outcomes (num_states squared)", num_states**2, MAX_OUTCOMES)

        def step(state: Any, action: NDArray[np.str_], target: Indices) -> tuple[object, ...]:
            is_last = target == last_state
            return (target,), np.where(action == "solid", is_last, ~is_last / last_state), 0.0

        model = from_function(
            step,
            states={"state": range(num_states)},
            actions=("dashed", "solid"),
            events=range(num_states),
            start=dict.fromkeys(range(num_states), 1 / num_states),
            discount=discount,
        )
        super().__init__(model, render_mode=render_mode)
        self.features = 2 * np.eye(num_states, num_states + 1)
        self.features[:, -1] = 1
        self.features[-1, -2:] = 1, 2


make_vector = partial(make_vector_env, BairdEnv)
register_env("mdp_gym/Baird-v0", BairdEnv)
