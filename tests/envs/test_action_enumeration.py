"""Tests that `enumerate_actions` lists exactly the elements of a finite space."""

import numpy as np
import pytest
from gymnasium import spaces

from mdp_gym import ModelError
from mdp_gym.envs.space_mapping import enumerate_actions, make_label


@pytest.mark.parametrize(
    ("space", "action_count"),
    [
        (spaces.Discrete(255, start=1, dtype=np.uint8), 255),
        (spaces.Discrete(28, start=100, dtype=np.int8), 28),
        (spaces.MultiDiscrete([2, 6], np.uint8, start=[0, 250]), 12),
        (spaces.Box(0, 1, (2,), bool), 4),
        (spaces.Box(126, 127, (2, 1), np.int8), 4),
        (spaces.OneOf([spaces.Discrete(2), spaces.MultiBinary(2), spaces.Discrete(2)]), 8),
        (spaces.Dict(move=spaces.OneOf([spaces.Discrete(3)] * 2), jump=spaces.Discrete(2)), 12),
    ],
)
def test_actions_are_distinct_and_include_every_sample(space, action_count):
    labels = list(map(make_label, enumerate_actions(space)))
    assert len(set(labels)) == len(labels) == action_count
    space.seed(0)
    assert {make_label(space.sample()) for _ in range(50)} <= set(labels)


@pytest.mark.parametrize(
    "space",
    [spaces.Box(-np.inf, np.inf, (1,), np.int64), spaces.OneOf([spaces.Discrete(60_000)] * 2)],
)
def test_large_space_is_rejected(space):
    with pytest.raises(ModelError, match="more than 100,000 actions"):
        enumerate_actions(space)
