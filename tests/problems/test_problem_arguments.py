"""Tests of the argument validation of the registered envs."""

import math

import gymnasium as gym
import pytest

from mdp_gym import ModelError


@pytest.mark.parametrize(
    ("env_id", "parameter", "value"),
    [
        *(("FlakyTram-v0", "num_locs", value) for value in (0, 2.5, "10", True, 10**12)),
        *(("FlakyTram-v0", "failure_prob", value) for value in (-0.1, 1.1, math.nan)),
        ("DiceGame-v0", "end_prob", math.nan),
        ("DiceGame-v0", "stay_reward", math.inf),
    ],
)
def test_invalid_argument_is_named_in_error(env_id, parameter, value):
    with pytest.raises(ModelError, match=parameter):
        gym.make(env_id, **{parameter: value})
