"""Observations from other array libraries are compared by value."""

import numpy as np

from mdp_gym.envs.space_mapping import make_label, make_observation_key


class Tensor:
    """Like torch's tensor, it hashes by identity."""

    def __init__(self, values):
        self.array = np.array(values)

    def __array__(self, dtype=None, copy=None):
        return self.array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def test_tensor_is_compared_by_value():
    assert make_observation_key(Tensor([1, 2])) == make_observation_key(np.array([1, 2]))
    assert make_label(Tensor([1, 2])) == (1, 2)
