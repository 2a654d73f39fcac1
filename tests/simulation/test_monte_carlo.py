"""Reproducibility, memory use and episode limits of `monte_carlo_evaluation`."""

import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import gymnasium as gym
import pytest

from mdp_agents import always_stay, monte_carlo_evaluation

TRAM_FIRST_ACTIONS = [1] * 5 + [0] * 5


def get_tram_first_action(observation):
    return TRAM_FIRST_ACTIONS[observation]


def create_process_pool(worker_count):
    return ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"))


@pytest.fixture(params=[always_stay, lambda observation: 1], ids=["table", "function"])
def stay_policy(request):
    """The same policy in the forms that select the compiled sampler and the step sampler."""
    return request.param


@pytest.fixture
def nonterminating_dice():
    return gym.make("DiceGame-v0", end_prob=0)


@pytest.mark.parametrize(
    "create_executor",
    [ThreadPoolExecutor, pytest.param(create_process_pool, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize(
    "policy", [TRAM_FIRST_ACTIONS, get_tram_first_action], ids=["table", "function"]
)
def test_seed_determines_estimate_on_any_executor(tram, policy, create_executor):
    expected = monte_carlo_evaluation(tram, policy, 13_000, seed=5)
    assert expected.num_rollouts == 13_000
    assert monte_carlo_evaluation(tram, policy, 13_000, seed=6) != expected
    with create_executor(3) as executor:
        assert monte_carlo_evaluation(tram, policy, 13_000, seed=5, executor=executor) == expected


def test_memory_is_independent_of_rollout_count(dice):
    monte_carlo_evaluation(dice, always_stay, 10)  # Compile before measuring.
    tracemalloc.start()
    try:
        monte_carlo_evaluation(dice, always_stay, 5_000_000)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1_000_000


def test_episode_that_exceeds_max_steps_raises(nonterminating_dice, stay_policy):
    with pytest.raises(ValueError, match="max_steps=1,000 steps"):
        monte_carlo_evaluation(nonterminating_dice, stay_policy, 10**9, max_steps=1000)


def test_effective_horizon_is_not_counted_as_truncation(nonterminating_dice, stay_policy):
    estimate = monte_carlo_evaluation(nonterminating_dice, stay_policy, 5, discount=0.9)
    assert estimate.mean == pytest.approx(40)
    assert estimate.num_truncated == 0


def test_time_limit_is_counted_as_truncation(nonterminating_dice, stay_policy):
    env = gym.wrappers.TimeLimit(nonterminating_dice, 7)
    estimate = monte_carlo_evaluation(env, stay_policy, 5)
    assert estimate.mean == 28
    assert estimate.num_truncated == 5


def test_episode_resumes_after_interrupt_check():
    env = gym.make("DiceGame-v0", end_prob=0, max_episode_steps=25_000_000)
    assert monte_carlo_evaluation(env, always_stay, 2, max_steps=10**9).mean == 1e8
