"""Standard errors and confidence intervals, including for returns that depend on rare events."""

import math

import gymnasium as gym
import numpy as np
import pytest
from examples import build_branching_model, build_dense_model, build_model
from stiff_models import make_ladder

import mdp_agents
import mdp_gym
from mdp_agents import monte_carlo_evaluation, random_policy
from mdp_agents.simulation.estimates import EpisodeBatch, SampleMoments

RARE_EVENT_PROBLEMS = {
    "rare_success": gym.make("FrozenLake8x8-v1"),
    "rare_failure": build_model(("a", 0, "end", 0.996, 1), ("a", 0, "end", 0.004, 0)),
    "rare_large_reward": build_model(
        ("a", 0, "a", 0.5, -0.01), ("a", 0, "end", 0.498, 0), ("a", 0, "end", 0.002, 9)
    ),
    "rare_long_episode": build_model(
        ("a", 0, "end", 0.998, -1),
        ("a", 0, "b", 0.002, -1),
        ("b", 0, "b", 0.999, -1),
        ("b", 0, "end", 0.001, -1),
    ),
    "rare_early_termination": gym.wrappers.TimeLimit(
        mdp_gym.MDPEnv(build_model(("a", 0, "a", 0.9998, -1), ("a", 0, "end", 0.0002, -1))), 20
    ),
}


def compute_moments(returns):
    return SampleMoments.from_batch(EpisodeBatch(returns))


@pytest.mark.parametrize(
    "make_model", [build_branching_model, pytest.param(build_dense_model, marks=pytest.mark.slow)]
)
def test_interval_has_nominal_coverage(make_model):
    model = make_model()
    policy = random_policy(model)
    value = mdp_agents.policy_evaluation(model, policy).start_value
    estimates = [monte_carlo_evaluation(model, policy, 300, seed=seed) for seed in range(400)]
    low, high = np.array([estimate.interval for estimate in estimates]).T
    assert 0.92 < np.mean((low < value) & (value < high)) < 0.98


@pytest.mark.parametrize("rollout_count", [100, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", RARE_EVENT_PROBLEMS)
def test_interval_covers_value_with_rare_events(name, rollout_count):
    problem = RARE_EVENT_PROBLEMS[name]
    policy = random_policy(problem)
    value = mdp_agents.score(problem, policy).value
    estimates = [
        monte_carlo_evaluation(problem, policy, rollout_count, seed=seed) for seed in range(150)
    ]
    low, high = np.array([estimate.interval for estimate in estimates]).T
    assert np.mean((low <= value) & (value <= high)) >= 0.9
    standard_deviation = np.std([estimate.mean for estimate in estimates])
    assert np.median(high - low) < max(200 / rollout_count, 8 * standard_deviation)


def test_constant_return_has_zero_width_interval(tram):
    for policy in (mdp_agents.always_walk, lambda observation: 0):
        assert monte_carlo_evaluation(tram, policy, 50).interval == (-9, -9)
    ladder = make_ladder(3)
    assert monte_carlo_evaluation(ladder, random_policy(ladder), 50).interval == (1, 1)


def test_single_rollout_without_model_has_unbounded_interval():
    estimate = monte_carlo_evaluation(gym.make("CartPole-v1"), lambda observation: 0, 1)
    assert estimate.interval == (-math.inf, math.inf)


def test_standard_error_is_exact_with_model():
    dice = gym.make("DiceGame-v0", max_episode_steps=10**9)
    for env, expected_variance in (
        (dice.unwrapped, 96),
        (dice, 96),
        (gym.wrappers.TimeLimit(dice, 2), 32 / 9),
    ):
        estimate = monte_carlo_evaluation(env, mdp_agents.always_stay, 1)
        assert estimate.standard_error**2 == pytest.approx(expected_variance)
        assert estimate.caveat == ""


def test_merged_moments_equal_moments_of_whole_sample():
    returns = np.random.default_rng(0).exponential(size=100)
    merged = compute_moments(returns[:30]).merge(compute_moments(returns[30:]))
    expected = compute_moments(returns)
    assert merged.size == expected.size
    assert merged.mean == pytest.approx(expected.mean)
    assert merged.sum_squared_deviations == pytest.approx(expected.sum_squared_deviations)
    assert merged.sum_cubed_deviations == pytest.approx(expected.sum_cubed_deviations)


@pytest.mark.parametrize("offset", [1e9, -1e12])
def test_standard_error_is_independent_of_offset(offset):
    model = build_model(("a", 0, "end", 1e-3, offset + 100), ("a", 0, "end", 1 - 1e-3, offset))
    estimate = monte_carlo_evaluation(model, [0, 0], 100, seed=0)
    assert estimate.mean == offset
    assert estimate.standard_error == pytest.approx(10 * math.sqrt(1e-3 * (1 - 1e-3)), rel=1e-4)
    assert estimate.interval[0] < offset + 0.1 < estimate.interval[1]


@pytest.mark.parametrize("seed", [-1, 1.5])
def test_invalid_seed_raises(dice, seed):
    with pytest.raises(mdp_gym.ModelError, match="seed must be an integer >= 0"):
        monte_carlo_evaluation(dice, mdp_agents.always_stay, 10, seed=seed)
    with pytest.raises(mdp_gym.ModelError, match="seed must be an integer >= 0"):
        mdp_agents.rollout(dice, mdp_agents.always_stay, seed=seed)
