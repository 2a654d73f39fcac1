"""Tests of `solve` and `score` against known values of Gymnasium's toy-text envs and the tram."""

import math
from typing import NamedTuple
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
from examples import build_model

import mdp_agents
from mdp_agents import score, solve
from mdp_agents.planning import scoring


class StartValues(NamedTuple):
    undiscounted: float
    discounted: float | None = None  # at discount 0.99
    time_limited: float | None = None


START_VALUES = {
    "FrozenLake-v1": StartValues(14 / 17, discounted=0.542025932, time_limited=0.744190288),
    "FrozenLake8x8-v1": StartValues(1, time_limited=0.913220150),
    "Taxi-v4": StartValues(7.93, discounted=6.327464315, time_limited=7.93),
    "CliffWalking-v1": StartValues(-13, discounted=-12.247897700),
    "CliffWalkingSlippery-v1": StartValues(-64.709175910),
}


@pytest.mark.parametrize("env_id", START_VALUES)
def test_optimal_start_values(env_id, planner):
    env = gym.make(env_id)
    expected = START_VALUES[env_id]
    solution = planner(env)
    assert solution.start_value == pytest.approx(expected.undiscounted, abs=1e-9)
    assert ("time limit" in str(solution)) == bool(expected.time_limited)
    expected_optimum = expected.time_limited or expected.undiscounted
    assert score(env, solution.policy).optimal_value == pytest.approx(expected_optimum, abs=1e-9)
    if expected.discounted:
        discounted_value = planner(env, discount=0.99).start_value
        assert discounted_value == pytest.approx(expected.discounted, abs=1e-9)


@pytest.mark.parametrize("env_id", START_VALUES)
@pytest.mark.slow
def test_score_matches_rollouts(env_id):
    env = gym.make(env_id)
    rollout_count = 250
    for horizon in {None, env.spec.max_episode_steps}:
        policy = solve(env, horizon=horizon).policy
        exact = score(env, policy)
        rollouts = [mdp_agents.rollout(env, policy, seed=seed) for seed in range(rollout_count)]
        samples = np.array(
            [(rollout.utility, len(rollout.steps), rollout.terminated) for rollout in rollouts]
        )
        errors = samples.mean(axis=0) - (exact.value, exact.expected_steps, exact.end_probability)
        standard_errors = samples.std(axis=0) / math.sqrt(rollout_count)
        assert (np.abs(errors) <= 4 * standard_errors + 0.01).all()
        if horizon:
            assert exact.regret == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("env_id", "is_slippery", "expected_value"),
    [
        ("FrozenLake-v1", True, pytest.approx(0.740165, abs=1e-6)),
        ("FrozenLake8x8-v1", True, pytest.approx(0.8857, abs=1e-4)),
        ("FrozenLake-v1", False, 1),
    ],
)
def test_undiscounted_policy_prefers_fewer_steps(env_id, is_slippery, expected_value, planner):
    env = gym.make(env_id, is_slippery=is_slippery)
    assert score(env, planner(env).policy).value == expected_value


def get_statistics(result):
    names = ("value", "optimal_value", "regret", "end_probability", "expected_steps")
    return [getattr(result, name) for name in names]


def test_score_matches_closed_form(tram):
    result = score(tram, mdp_agents.always_walk)
    assert get_statistics(result) == pytest.approx([-9, -22 / 3, 5 / 3, 1, 9])
    assert score(tram, mdp_agents.always_walk, discount=0).regret == 0


def test_score_of_improper_policy():
    model = build_model(("a", 0, "end", 0.25, 1), ("a", 0, "b", 0.75, 0), ("b", 0, "b", 1, -1))
    assert get_statistics(score(model, [0, 0, 0])) == [-math.inf, -math.inf, 0, 0.25, math.inf]


def test_score_with_very_large_time_limit():
    env = gym.make("FlakyTram-v0", max_episode_steps=10**15)
    assert score(env, mdp_agents.always_walk).regret == pytest.approx(5 / 3)


def test_score_caches_optimal_value(monkeypatch):
    compute_values = Mock(wraps=scoring.compute_initial_values)
    monkeypatch.setattr(scoring, "compute_initial_values", compute_values)
    env = gym.make("FrozenLake-v1")
    for action in range(4):
        score(env, [action] * 16)
    assert compute_values.call_count == 1
