"""Check models with exponentially long episodes against closed forms and a 400-digit oracle."""

import math
import pickle
from decimal import Decimal

import numpy as np
import pytest
from decimal_oracle import compute_policy_and_optimal_values
from examples import build_model
from families import build_case, make_irregular
from seed_ranges import make_seed_parameters
from stiff_models import (
    make_ladder,
    make_maze,
    make_standby_system,
    make_two_ladders,
    make_unstable_queue,
)

import mdp_agents
import mdp_gym
from mdp_agents import AccuracyWarning, UndefinedValueError, policy_evaluation, random_policy, score
from mdp_agents.engine.core.options import Options

PLANNERS = [mdp_agents.solve, mdp_agents.value_iteration, mdp_agents.policy_iteration]


@pytest.mark.parametrize(
    ("model", "expected_value"),
    [
        make_two_ladders(40),
        make_two_ladders(300),
        make_standby_system(3, 1e-9),
        make_standby_system(12, 1e-12),
        make_unstable_queue(1500),
        make_unstable_queue(1500, goal_reward=-1.0),
        make_unstable_queue(1500, has_risky_action=True),
    ],
)
def test_start_value_matches_closed_form(planner, model, expected_value):
    optimum = planner(model)
    for solution in (optimum, policy_evaluation(model, optimum.policy)):
        assert solution.start_value == pytest.approx(expected_value, rel=1e-9)
        assert solution.error_bound <= 1e-9 * abs(expected_value)


@pytest.mark.parametrize("seed", make_seed_parameters(90, fast_count=24))
def test_random_model_matches_decimal_oracle(seed):
    max_state_count = 2000 if seed % 9 == 0 else 500
    model = make_irregular(seed, (150, max_state_count), max_jump=1 + seed % 2).build_model()
    solution = PLANNERS[seed % 3](model)
    policy_values, optimal_values = compute_policy_and_optimal_values(model, solution.policy.table)
    has_single_reward_sign = model.reward.min() >= 0 or model.reward.max() <= 0
    for state, expected in optimal_values.items():
        value = Decimal(solution.values[state])
        assert abs(value - expected) <= solution.error_bound
        assert value - policy_values[state] <= solution.error_bound
        if has_single_reward_sign:
            assert abs(value - expected) <= abs(expected) / 10**9 + Decimal("1e-280")


@pytest.mark.parametrize(("height", "expected_steps"), [(50, 2**51 - 2), (1100, math.inf)])
def test_random_policy_terminates_almost_surely_on_ladder(height, expected_steps):
    model = make_ladder(height)
    result = score(model, random_policy(model))
    assert result.value == 1
    assert result.regret == 0
    assert result.end_probability == 1
    assert result.expected_steps == pytest.approx(expected_steps, rel=1e-9)
    assert pickle.loads(pickle.dumps(result)) == result


def test_expected_steps_ignore_overflow_in_unreachable_states():
    states = np.arange(1, 1101)
    direct_exit = (0, 0, 1101, 1.0, -1.0)
    unreachable_ladder = (states, 0, [states + 1, np.ones_like(states)], 0.5, 0.0)
    model = build_case([direct_exit, unreachable_ladder], [1101], 0.5).build_model()
    assert score(model, 0).expected_steps == 1


@pytest.mark.slow
def test_value_without_certified_digit_raises():
    model, _ = make_two_ladders(1200)
    with pytest.raises(UndefinedValueError, match=r"no digit.*discount below 1"):
        mdp_agents.solve(model)


def test_cached_optimal_value_repeats_accuracy_warning(monkeypatch):
    model = build_model(("a", 0, "a", 0.3, 0.1), ("a", 0, "end", 0.7, 1), ("a", 1, "end", 1, 0))
    monkeypatch.setattr("mdp_agents.planning.scoring.VALUES_ONLY", Options(tolerance=1e-20))
    for _ in range(2):
        with pytest.warns(AccuracyWarning, match="error bound is"):
            score(model, 1)


@pytest.mark.parametrize("reward", [1e307, -1e307])
def test_finite_horizon_overflow_raises(reward):
    model = mdp_gym.from_arrays([0], [0], [0], [1], [reward], start=0)
    with pytest.raises(OverflowError):
        mdp_agents.solve(model, horizon=100)
    with pytest.raises(OverflowError):
        score(model, 0, horizon=100)


def test_random_walk_in_maze_has_integer_hitting_times():
    """In a tree, crossing an edge takes 4 expected steps per state of the subtree behind it."""
    model, distance = make_maze(60, 1.0, seed=3, step_reward=-1.0)
    values = policy_evaluation(model, random_policy(model)).values
    assert -4 * model.num_states * distance < values[0] < -distance * distance
    np.testing.assert_allclose(values / 4, np.round(values / 4), rtol=1e-12)
