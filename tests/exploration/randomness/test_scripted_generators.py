"""Tests that each scripted generator method has the distribution of the real one."""

import math
import random
import re
from collections import Counter

import numpy as np
import pytest
from custom_envs import make_one_step_env

from mdp_agents import solve
from mdp_gym import ModelError, explore


def multiply_top_cards(rng):
    cards = [1, 2, 3, 4]
    rng.shuffle(cards)
    return cards[0] * cards[1]


def sample_by_cumulative_sum(rng):
    draw = rng.random()
    cumulative_probability = 0.0
    for value in range(10):
        cumulative_probability += 0.1  # the final sum rounds to just below 1
        if draw < cumulative_probability:
            return value


DRAWS_AND_MEANS = [
    (lambda rng: rng.integers(1, 6, endpoint=True), 3.5),
    (lambda rng: rng.integers([2, 4]).sum(), 2),
    (lambda rng: rng.choice([1, 10], p=[0.9, 0.1]), 1.9),
    (lambda rng: rng.choice(3, 2, replace=False, p=[0.5, 0.25, 0.25])[1], 1),
    (lambda rng: rng.permutation(4)[:2].sum(), 3),
    (lambda rng: rng.random() > 0.25, 0.75),
    (lambda rng: 1e20 * (rng.random() < 1e-20), 1),
    (lambda rng: np.float32(0.5) >= rng.uniform(-1, 1), 0.75),
    (lambda rng: (rng.random(3) < 0.5).all(), 1 / 8),
    (lambda rng: int(rng.random() * 4), 1.5),
    (lambda rng: np.searchsorted(np.cumsum([0.2, 0.3, 0.5]), rng.random()), 1.3),
    (lambda rng: rng.poisson(3) ** 2, 12),
    (lambda rng: rng.binomial(10, 0.3), 3),
    (lambda rng: rng.geometric(0.25), 4),
    (lambda rng: rng.permuted([[0, 1], [2, 4]], axis=1)[:, 0].prod(), 1.5),
    (lambda rng: rng.multivariate_hypergeometric([1, 2, 2], 2, size=2)[:, 1].sum(), 1.6),
    (lambda rng: rng.logseries(0.5), 1 / math.log(2)),
    (lambda rng: rng.bytes(1)[0], 127.5),
    (lambda rng: rng.exponential(2) > 80, math.exp(-40)),
    (lambda rng: (rng.exponential(np.uint8([1, 2])) > 2).sum(), math.exp(-2) + math.exp(-1)),
    (lambda rng: rng.random() * 10 - np.uint8(3) < 0, 0.3),
    (lambda rng: rng.uniform(np.int8(-100), np.int8(100)) < 50, 0.75),
    (lambda rng: rng.hypergeometric(*np.uint8([4, 48, 5])), 20 / 52),
    (lambda rng: (rng.random() > math.nan) + (rng.random() + math.nan >= 0), 0),
    (lambda rng: np.minimum(rng.random(), math.nan) < 2, 0),
    (lambda rng: bool(~(rng.random() < np.float64(0.3))), 0.7),
    (lambda rng: ((draws := rng.random(2))[0] < 0.5) + (draws[1] < 0.5), 0.75),
    (multiply_top_cards, 35 / 6),
    (sample_by_cumulative_sum, 4.5),
]


@pytest.mark.parametrize(("draw_reward", "expected_mean"), DRAWS_AND_MEANS)
@pytest.mark.slow
def test_draw_has_expected_mean(draw_reward, expected_mean):
    solution = solve(make_one_step_env(draw_reward))
    assert solution.start_value == pytest.approx(expected_mean, rel=1e-12, abs=1e-300)


DRAW_EXPRESSIONS = [
    "rng.choice(4, 2, replace=False, shuffle=False) @ [4, 1]",
    "rng.choice([[1, 2], [3, 5]], axis=1)[1]",
    "rng.choice(3, p=np.float32([0.3333] * 3))",
    "rng.multinomial(3, [0.5, 0.2, 0.3]) @ [16, 4, 1]",
    "rng.hypergeometric(3, 5, 4)",
    "rng.negative_binomial(2, 0.7)",
    "rng.integers(2, 5, size=(1, 2), dtype=np.int8).sum()",
    "np.floor(4 * rng.random()) + np.ceil(rng.uniform(-2, 0))",
    "np.floor(3 * rng.random(2)).sum()",
    "round(rng.random() / 0.4) + (-rng.random() > -0.25)",
    "np.round(rng.uniform(0, 0.3), 1)",
    "rng.uniform(-2, 2) // 1 + int(rng.uniform(-2, 2))",
    "(np.sqrt(rng.random()) < 0.5) + 2 * (-np.log(rng.random()) > 1)",
    "np.clip(rng.uniform(-1, 3), 0, 1) // 0.5",
    "abs(rng.uniform(-1, 3)) < np.array([0.5, 2])[1]",
    "rng.permuted([[0, 1], [2, 4]])[0] @ [1, 5]",
    "rng.multivariate_hypergeometric([2, 0, 3, 1], 3) @ [1, 4, 16, 64]",
    "legacy.randint(1, 4) + 4 * (legacy.rand() < 0.3)",
    "legacy.choice([1, 2, 7], 2, replace=False, p=[0.6, 0.3, 0.1])[1]",
    "legacy.permutation(3)[0] + legacy.binomial(2, 0.3)",
    "python.choices([0, 1, 5], [1, 2, 3], k=2)[1] + python.randrange(0, 20, 10)",
    "python.sample('abc', 2, counts=[2, 1, 1]).count('a')",
    "int(python.uniform(0, 2.5)) + python.getrandbits(1) + python.binomialvariate(2, 0.2)",
]


@pytest.mark.parametrize("expression", DRAW_EXPRESSIONS)
@pytest.mark.slow
def test_enumerated_distribution_matches_real_samples(expression):
    namespace = {"np": np, "legacy": np.random.RandomState(0), "python": random.Random(0)}
    draw_reward = eval(f"lambda rng: float({expression})", namespace)
    probabilities = Counter()
    for outcome in explore(make_one_step_env(draw_reward)).model.outcomes(0, 0):
        probabilities[outcome.reward] += outcome.prob
    rng = np.random.default_rng(0)
    sample_count = 5000
    observed_counts = Counter(draw_reward(rng) for _ in range(sample_count))
    assert observed_counts.keys() <= probabilities.keys()
    for reward, probability in probabilities.items():
        expected_count = sample_count * probability
        assert abs(observed_counts[reward] - expected_count) < 4.5 * math.sqrt(expected_count) + 2


@pytest.mark.parametrize(
    "call", ["integers(0)", "choice(3, p=[0.5, 0.2, 0.2])", "choice(2, 3, False)", "poisson(-1)"]
)
def test_invalid_arguments_raise_numpy_error(call):
    draw_reward = eval(f"lambda rng: rng.{call}")
    with pytest.raises(ValueError, match=r".") as numpy_error:
        draw_reward(np.random.default_rng(0))
    with pytest.raises(ModelError, match=re.escape(repr(numpy_error.value))):
        explore(make_one_step_env(draw_reward))
