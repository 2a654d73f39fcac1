"""The flaky tram: a stochastic shortest path problem on the locations 1 to `num_locs`."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..model import assemble_model
from ..protocol import ModelBackedMDP
from ..utils.argument_checks import (
    MAX_STATES,
    check_count,
    check_finite,
    check_fraction,
    check_size,
)
from ..validation import OutcomeRows, build_start_distribution
from .registration import make_vector_env, register_env
from .rendered_envs import LineEnv

WALK = 0
TRAM = 1
ACTIONS = ("walk", "tram")
_WALK_REWARD = -1.0
_TRAM_REWARD = -2.0

# (state, action, next_state, probability, reward), each a scalar or an array over states
type _OutcomeColumns = tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike, ArrayLike]


class FlakyTramMDP(ModelBackedMDP):
    """The flaky tram as an `MDP`, with states 1 to `num_locs` and actions `"walk"` and `"tram"`.

    `FlakyTramEnv` describes the dynamics.

    Args:
        num_locs: Number of locations, at least 1.
        failure_prob: Probability that the tram does not move.
        overshoot_reward: Reward of a tram that would pass the last location. None means
            `-max(100, num_locs)`.
        discount: Discount factor in [0, 1].

    Attributes:
        model: The same problem as a `Model`.

    Raises:
        ModelError: `num_locs` is out of range, `overshoot_reward` is not finite, or `failure_prob`
            or `discount` is not in [0, 1].

    Examples:
        >>> import mdp_gym
        >>> mdp_gym.FlakyTramMDP().successors(5)[1]
        Step(action='tram', prob=0.6, reward=-2.0, state=10)
    """

    def __init__(
        self,
        num_locs: int = 10,
        failure_prob: float = 0.4,
        overshoot_reward: float | None = None,
        discount: float = 1.0,
    ) -> None:
        num_locs = check_count("num_locs", num_locs)
        check_size("locations (num_locs)", num_locs, MAX_STATES)
        failure_prob = check_fraction("failure_prob", failure_prob)
        if overshoot_reward is None:
            overshoot_reward = -max(100, num_locs)
        overshoot_reward = check_finite("overshoot_reward", overshoot_reward)

        rows = _build_outcome_rows(num_locs, failure_prob, overshoot_reward)
        locations = range(1, num_locs + 1)
        start = build_start_distribution({0: 1.0}, num_locs)
        is_terminal = np.zeros(num_locs, dtype=bool)
        is_terminal[-1] = True
        super().__init__(assemble_model(rows, locations, ACTIONS, start, is_terminal, discount))


def _build_outcome_rows(num_locs: int, failure_prob: float, overshoot_reward: float) -> OutcomeRows:
    """Build all outcomes, sorted by state and action. Location `i` has the state index `i - 1`."""
    last_state = num_locs - 1
    states = np.arange(last_state, dtype=np.int32)
    lower_states = states[: num_locs // 2]
    upper_states = states[num_locs // 2 :]  # from these, the tram overshoots
    lower_outcomes: list[_OutcomeColumns] = [
        (lower_states, WALK, lower_states + 1, 1.0, _WALK_REWARD),
        (lower_states, TRAM, 2 * lower_states + 1, 1 - failure_prob, _TRAM_REWARD),
        (lower_states, TRAM, lower_states, failure_prob, _TRAM_REWARD),
    ]
    upper_outcomes: list[_OutcomeColumns] = [
        (upper_states, WALK, upper_states + 1, 1.0, _WALK_REWARD),
        (upper_states, TRAM, last_state, 1.0, overshoot_reward),
    ]
    lower_row_count = len(lower_outcomes) * len(lower_states)
    row_count = lower_row_count + len(upper_outcomes) * len(upper_states)
    rows = OutcomeRows(
        state=np.empty(row_count, np.int32),
        action=np.empty(row_count, np.int8),
        next_state=np.empty(row_count, np.int32),
        prob=np.empty(row_count),
        reward=np.empty(row_count),
    )
    columns = (rows.state, rows.action, rows.next_state, rows.prob, rows.reward)
    # Strided writes interleave the outcomes of each state, which avoids sorting the rows.
    for outcomes, row_slice in (
        (lower_outcomes, slice(lower_row_count)),
        (upper_outcomes, slice(lower_row_count, None)),
    ):
        for offset, outcome in enumerate(outcomes):
            for column, value in zip(columns, outcome, strict=True):
                column[row_slice][offset :: len(outcomes)] = value
    return rows


class FlakyTramEnv(LineEnv):
    """The flaky tram as a Gymnasium env, registered as `FlakyTram-v0`.

    ## Description

    The agent travels from location 1 to location `num_locs` in the minimum expected time, by
    walking or by taking a tram that may fail. With the default arguments, the optimal policy takes
    the tram only at location 5 and has the expected return -22/3.

    ## Action Space

    `Discrete(2)`:

    - 0, `"walk"`: move from location `i` to `i + 1`.
    - 1, `"tram"`: move from `i` to `2 * i`, or remain at `i` with probability `failure_prob`. If
      `2 * i > num_locs`, the tram overshoots, and always moves to `num_locs`.

    ## Observation Space

    `Discrete(num_locs)`. Location `i` is observation `i - 1`.

    ## Rewards

    - Walk: -1.
    - Tram: -2, whether or not it fails.
    - Tram that overshoots: `overshoot_reward`.

    ## Starting State

    Location 1. `reset(options={"state": location})` selects another location.

    ## Episode End

    - Termination: the agent reaches location `num_locs`.
    - Truncation: never, unless `max_episode_steps` is passed to `gym.make`.

    ## Information

    - `state`: the location, from 1 to `num_locs`.
    - `action_mask`: an `int8` array with 1 for each available action.

    ## Arguments

    Args:
        num_locs: Number of locations, at least 1.
        failure_prob: Probability that the tram does not move.
        overshoot_reward: Reward of a tram that overshoots. None means `-max(100, num_locs)`,
            because the lecture's constant -100 makes overshooting optimal for a large `num_locs`.
        discount: Discount factor in [0, 1] for planners and scores. `step` does not apply it.
        render_mode: `"ansi"`, `"rgb_array"`, `"human"` or None.

    Raises:
        ModelError: `num_locs` is out of range, `overshoot_reward` is not finite, or `failure_prob`
            or `discount` is not in [0, 1].
        ValueError: `render_mode` is not supported.

    Examples:
        >>> import gymnasium as gym
        >>> env = gym.make("mdp_gym:FlakyTram-v0", num_locs=20)
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(0)
        >>> observation, info["state"], reward
        (1, 2, -1.0)

    ## References

    Stanford CS221, lecture on Markov decision processes.
    """

    POSITION_NAME = "location"
    FIRST_POSITION = 1

    def __init__(
        self,
        num_locs: int = 10,
        failure_prob: float = 0.4,
        overshoot_reward: float | None = None,
        discount: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        problem = FlakyTramMDP(num_locs, failure_prob, overshoot_reward, discount)
        super().__init__(problem, render_mode=render_mode)


make_vector = partial(make_vector_env, FlakyTramEnv)
register_env("FlakyTram-v0", FlakyTramEnv)
