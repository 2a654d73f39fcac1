"""Tests of sb3-contrib's mask layouts."""

import numpy as np
import pytest
from gymnasium import spaces

from mdp_gym import ModelError
from mdp_gym.envs.action_masks import decode_action_mask, encode_action_mask
from mdp_gym.envs.space_mapping import enumerate_actions


@pytest.mark.parametrize(
    ("space", "sizes", "start"),
    [
        (spaces.Discrete(4, start=-1), [4], -1),
        (spaces.MultiDiscrete([2, 2]), [2, 2], 0),
        (spaces.MultiDiscrete([3, 1, 4], start=[5, 0, -2]), [3, 1, 4], [5, 0, -2]),
        (spaces.MultiDiscrete([[2, 3], [2, 2]]), [2, 3, 2, 2], 0),
        (spaces.MultiBinary(3), [2, 2, 2], 0),
    ],
)
def test_action_is_available_if_each_component_is(space, sizes, start):
    rng = np.random.default_rng(0)
    offsets = np.cumsum(sizes) - sizes
    for _ in range(20):
        env_mask = rng.random(sum(sizes)) < 0.5
        env_mask[offsets + rng.integers(sizes)] = True
        expected = [
            env_mask[offsets + np.ravel(action) - start].all()
            for action in enumerate_actions(space)
        ]
        is_available = decode_action_mask(space, env_mask.tolist())
        assert is_available.tolist() == expected
        assert encode_action_mask(space, is_available).tolist() == env_mask.tolist()


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.MultiDiscrete([2, 3]), "must return 5 booleans .* got 6"),
        (spaces.Tuple([spaces.Discrete(3)] * 2), "requires a Discrete"),
    ],
)
def test_mask_with_unknown_layout_is_rejected(space, message):
    with pytest.raises(ModelError, match=message):
        decode_action_mask(space, [True] * 6)
