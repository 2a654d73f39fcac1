"""Integer arithmetic in a step function, against Python's integers."""

import math

import numpy as np
import pytest

import mdp_gym

VALUES = [3, 100_000, 200_000, 3_000_000_000]


def compute_rewards(function):
    model = mdp_gym.from_function(
        lambda state, action, event: (state, 1, function(state.x, action)),
        states={"x": VALUES},
        actions=[70],
        events=[0],
        start=3,
    )
    return model.reward.tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, action: -(x**4),
        lambda x, action: x * x * x - x * x * x + 1,
        lambda x, action: x * x + x * x + x * x,
        lambda x, action: 2**action + x,
        lambda x, action: x << action,
        lambda x, action: x * 10**30,
        lambda x, action: x**5 % 7,
        lambda x, action: 0.5 * x**4 / (x**3 + 1),
        lambda x, action: (x**4 > 10**20) * 1.5,
    ],
)
def test_operators_match_python_integers(function):
    expected = [float(function(x, 70)) for x in VALUES]
    assert compute_rewards(function) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("function", "oracle"),
    [
        (lambda x, _: np.where(x > 5, x, 0) ** 4, lambda x: x**4 * (x > 5)),
        (lambda x, _: np.where(x > 5, x**4, 0.5), lambda x: x**4 if x > 5 else 0.5),
        (lambda x, _: np.square(np.square(np.clip(x, 0, 10**6))), lambda x: min(x, 10**6) ** 4),
        (lambda x, _: np.log(x**4), lambda x: 4 * math.log(x)),
        (lambda x, _: np.arange(10, 17)[x**5 % 7], lambda x: 10 + x**5 % 7),
        (lambda x, _: np.prod(np.stack([x] * 4), axis=0), lambda x: x**4),
        (lambda x, _: (x % 99).astype(np.int8) * 100, lambda x: x % 99 * 100),
    ],
)
def test_numpy_functions_match_python_integers(function, oracle):
    assert compute_rewards(function) == pytest.approx([float(oracle(x)) for x in VALUES], rel=1e-15)


def test_in_place_operation_is_exact_or_raises():
    def multiply_in_place(x, factor):
        product = x + 0
        product *= factor
        return product

    assert compute_rewards(lambda x, _: multiply_in_place(x, 2)) == [2 * x for x in VALUES]
    with pytest.raises(OverflowError, match="in-place multiply"):
        compute_rewards(lambda x, _: multiply_in_place(x, 10**10))


@pytest.mark.parametrize(
    "assign",
    [
        lambda array, values: array.__setitem__(..., values),
        lambda array, values: array[:].__setitem__(..., values),
        lambda array, values: np.add(values, 0, out=array),
        np.copyto,
    ],
)
def test_modified_array_is_checked_again(assign):
    def compute_reward(x, action):
        array = x * 0
        assign(array, x)
        return array**4

    assert compute_rewards(compute_reward) == [float(x**4) for x in VALUES]
