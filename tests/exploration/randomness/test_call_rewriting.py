"""Tests of symbolic draws that pass through `float` and the functions of `math`."""

import math
import random
from math import log

import numpy as np
import pytest
from custom_envs import make_one_step_env

from mdp_agents import solve
from mdp_gym import ModelError, explore

# Each maps [0, 1] monotonically into [0, 1].
MONOTONE_TEMPLATES = [
    "float({})",
    "np.float64({})",
    "(1 - {})",
    "math.sqrt({})",
    "np.sqrt({})",
    "math.cbrt({})",
    "math.pow({}, 1.7)",
    "math.pow(0.2, {})",
    "math.exp(-3 * {})",
    "math.expm1({}) / 2",
    "log(1 + {})",
    "math.log(1 + 2 * {}, 3)",
    "math.log10(1 + 9 * {})",
    "math.log1p({})",
    "math.tanh({})",
    "math.acos({}) / 2",
    "np.arctan({})",
    "math.fabs(-{})",
    "1 / (1 + {})",
    "({} * 1e9 + np.uint8(200) - np.uint8(200)) / 1e9",
]


def assert_mean(draw_reward, expected):
    assert solve(make_one_step_env(draw_reward)).start_value == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_generated_composition_has_probability_of_its_preimage(seed):
    rng = random.Random(seed)
    expression = "u"
    for template in rng.choices(MONOTONE_TEMPLATES, k=rng.randint(1, 4)):
        expression = f"({template.format(expression)})"
    transform = eval(f"lambda u: {expression}", {"math": math, "np": np, "log": log})
    breakpoint_value = rng.uniform(0.05, 0.95)
    threshold = transform(breakpoint_value)
    expected = breakpoint_value if transform(0.01) < threshold else 1 - breakpoint_value
    assert_mean(lambda rng: transform(rng.random()) < threshold, expected)


def use_float_as_type(rng):
    assert np.zeros(1, float).dtype == np.float64
    assert type(float(1)) is float
    return float(rng.random()) < 0.3


def catch_every_exception(rng):
    try:
        return float(rng.random()) < 0.3
    except BaseException:
        return 5


def catch_domain_error(rng):
    try:
        return math.log(rng.uniform(-1, 3)) > 0
    except ValueError:
        return 10


def catch_overflow(rng):
    try:
        return math.exp(1000 * rng.random()) < 0
    except OverflowError:
        return 1


def count_successes(rng):
    success_count = 0
    while float(rng.random()) < 0.5:
        success_count += 1
    return success_count


@pytest.mark.parametrize(
    ("draw_reward", "expected"),
    [
        (use_float_as_type, 0.3),
        (catch_every_exception, 0.3),
        (catch_domain_error, 3),
        (catch_overflow, 1 - math.log(np.finfo(float).max) / 1000),
        (count_successes, 1),
        (lambda rng: sum(float(draw) < 0.5 for draw in rng.random(3)), 1.5),
        (lambda rng: math.ceil(log(rng.random()) / log(0.75)), 4),
        (lambda rng: float(*[rng.random()]) < 0.3, 0.3),
        (lambda rng: np.log(abs(3 * rng.random() - 0.1)) > 0, 1.9 / 3),
        (lambda rng: int(random.expovariate(1)), 1 / (math.e - 1)),
        (lambda rng: random.triangular(0, 2, 1) < 0.5, 0.125),
    ],
)
@pytest.mark.slow
def test_converted_draw_has_expected_mean(draw_reward, expected):
    original_code = draw_reward.__code__
    assert_mean(draw_reward, expected)
    assert draw_reward.__code__ is original_code


def test_function_with_over_256_names_and_constants():
    namespace = {"math": math} | {f"name{index}": 0 for index in range(300)}
    terms = ", ".join(f"name{index} * {index}.5" for index in range(300))
    source = f"lambda rng: sum([{terms}]) + (math.sqrt(float(rng.random())) < 0.5)"
    assert_mean(eval(source, namespace), 0.25)


@pytest.mark.parametrize(
    "draw_reward",
    [
        lambda rng: float(rng.random()),
        lambda rng: math.cos(rng.random()) < 0.7,
        lambda rng: float(rng.random()) < float(rng.random()),
        lambda rng: math.tanh(100 * rng.random()) < 1,
        lambda rng: max(map(float, rng.random(2))) < 0.5,
    ],
)
@pytest.mark.slow
def test_unsupported_use_is_rejected(draw_reward):
    with pytest.raises(ModelError, match="continuous random number"):
        explore(make_one_step_env(draw_reward))
