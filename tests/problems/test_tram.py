"""Tests of the flaky tram against the lecture's values, and of its edge cases."""

import math

import gymnasium as gym
import pytest
from pytest import approx  # noqa: PT013

import mdp_agents
from mdp_agents import always_walk, policy_evaluation, solve, trace, tram_if_possible
from mdp_gym import FlakyTramMDP


@pytest.mark.parametrize(("discount", "expected_value"), [(1, -9), (0, -1), (0.5, -1.99609375)])
def test_always_walk_value(tram, discount, expected_value):
    assert policy_evaluation(tram, always_walk, discount=discount).start_value == expected_value
    assert mdp_agents.rollout(tram, always_walk, discount=discount).utility == expected_value
    assert mdp_agents.utility([-1] * 9, discount) == expected_value


def test_tram_if_possible_value(tram):
    assert policy_evaluation(tram, tram_if_possible(tram)).start_value == approx(-12, abs=1e-13)


def test_optimal_policy_takes_tram_only_at_location_5(tram, planner):
    for problem in (tram, tram.unwrapped.model, FlakyTramMDP()):
        solution = planner(problem)
        assert solution.start_value == approx(-22 / 3, abs=1e-13)
        assert [location for location in range(1, 10) if solution.policy(location - 1)] == [5]


def test_policy_evaluation_trace_matches_lecture(tram):
    result = trace(tram, tram_if_possible(tram))
    assert len(result.distances) == 28
    assert result.values.shape == (29, 10)
    assert result.distances[:5] == approx([99, 99, 99, 99, 58.9744])
    assert result.values[1, [8, 4]] == approx([-1, -42])


def test_value_iteration_trace_matches_lecture(tram):
    result = trace(tram)
    assert len(result.distances) == 22
    assert result.distances[:5] == approx([99, 98, 97, 96, 27.28])
    assert result.converged
    assert not trace(tram, max_iters=21).converged


@pytest.mark.parametrize(
    ("env_kwargs", "optimal_value", "tram_if_possible_value"),
    [
        ({"num_locs": 1}, 0, 0),
        ({"num_locs": 2}, -1, -10 / 3),
        ({"failure_prob": 0}, -6, -8),
        ({"failure_prob": 1}, -9, -math.inf),
    ],
)
def test_values_at_parameter_bounds(planner, env_kwargs, optimal_value, tram_if_possible_value):
    env = gym.make("FlakyTram-v0", **env_kwargs)
    solution = planner(env)
    assert solution.start_value == approx(optimal_value)
    evaluation = policy_evaluation(env, tram_if_possible(env))
    assert evaluation.start_value == approx(tram_if_possible_value)
    assert mdp_agents.rollout(env, solution.policy, seed=0).terminated


def test_default_overshoot_reward_makes_overshooting_suboptimal():
    assert solve(FlakyTramMDP(1000)).policy.table[500:].sum() == 0
    assert solve(FlakyTramMDP(1000, overshoot_reward=-100)).policy(500) == 1


def test_solve_uses_methods_that_subclass_overrides():
    class ShortTramMDP(FlakyTramMDP):
        def is_end(self, state):
            return state >= 4

    assert solve(ShortTramMDP()).start_value == -3
