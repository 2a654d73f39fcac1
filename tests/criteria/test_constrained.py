"""Tests of `constrained`, against the full linear program over occupancy measures."""

import re
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from examples import build_model
from pytest import approx  # noqa: PT013
from scipy.optimize import linprog

import mdp_agents
import mdp_gym
from mdp_agents import UndefinedValueError, constrained, score

ACTION_COUNT = 3
TRAM_MODEL = mdp_gym.FlakyTramMDP().model.with_measures(
    rides=lambda state, action, next_state: action == "tram"
)


class RandomProblem(NamedTuple):
    """A model, and its dense arrays without the terminal state."""

    model: mdp_gym.Model
    transitions: np.ndarray
    rewards: np.ndarray
    costs: np.ndarray


def sample_problem(seed, discount, exit_weight):
    """Sample a model with unavailable actions. If `exit_weight` is 0, many policies loop."""
    rng = np.random.default_rng(seed)
    state_count = int(rng.integers(3, 12))
    shape = (state_count, ACTION_COUNT, state_count)
    transitions = rng.random(shape) * (rng.random(shape) < 0.25)
    transitions[np.arange(state_count), :, rng.integers(state_count, size=state_count)] += 0.1
    transitions[:, 0, -1] += 0.3
    transitions[:, 1:, -1] += exit_weight
    transitions /= transitions.sum(axis=2, keepdims=True)
    rewards = rng.integers(-4, 4, (state_count, ACTION_COUNT)).astype(float)
    rewards[rng.random(state_count) < 0.3, 2] = -np.inf
    costs = 0.1 + rng.random((2, state_count, ACTION_COUNT))
    model = mdp_gym.from_matrices(
        transitions,
        rewards,
        action_axis=1,
        measures={"cost": costs[0], "risk": costs[1]},
        ends=[state_count - 1],
        discount=discount,
    )
    return RandomProblem(model, transitions[:-1, :, :-1], rewards[:-1], costs[:, :-1])


def solve_occupancy_program(transitions, rewards, costs, limits, discount, horizon):
    """Minimize the negated reward over occupancy measures that start in state 0."""
    state_count = len(transitions)
    step_count = horizon or 1
    outflow = np.eye(state_count).repeat(ACTION_COUNT, axis=1)
    inflow = discount * transitions.reshape(-1, state_count).T
    previous_step = np.eye(step_count, k=-1 if horizon else 0)
    flow_balance = np.kron(np.eye(step_count), outflow) - np.kron(previous_step, inflow)
    is_available = np.isfinite(rewards)
    adjacency = (transitions * is_available[..., None]).sum(axis=1) + np.eye(state_count)
    is_reachable = np.linalg.matrix_power(adjacency, state_count)[0] > 0
    is_variable = np.tile((is_available & is_reachable[:, None]).ravel(), step_count)
    return linprog(
        -np.tile(rewards.ravel(), step_count)[is_variable],
        A_ub=np.tile(costs.reshape(len(limits), -1), step_count)[:, is_variable],
        b_ub=limits,
        A_eq=flow_balance[:, is_variable],
        b_eq=np.eye(len(flow_balance))[0],
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("discount", "horizon", "exit_weight"),
    [(0.9, None, 0), (1, None, 0.2), (1, None, 0), (0.9, 4, 0)],
)
def test_two_constraints_match_linear_program(seed, discount, horizon, exit_weight):
    problem = sample_problem(seed, discount, exit_weight)
    model = problem.model
    random_totals = score(model, mdp_agents.random_policy(model), horizon=horizon).totals
    max_cost = 0.9 * random_totals["cost"]
    min_risk = 0.8 * random_totals["risk"]
    signed_costs = problem.costs * [[[1]], [[-1]]]
    expected = solve_occupancy_program(
        problem.transitions, problem.rewards, signed_costs, [max_cost, -min_risk], discount, horizon
    )
    arguments = {"at_most": {"cost": max_cost}, "at_least": {"risk": min_risk}, "horizon": horizon}
    if not expected.success:
        with pytest.raises(mdp_gym.ModelError, match="nearest total"):
            constrained(model, **arguments)
        return
    try:
        result = constrained(model, **arguments)
    except UndefinedValueError as error:  # the linear program allows cycles that have no inflow
        assert (discount, exit_weight) == (1, 0)
        reported_optimum = float(re.search(r"optimum is (\S+),", str(error))[1])
        assert reported_optimum <= -expected.fun + 1e-7
        return
    assert result.converged
    assert result.start_value == approx(-expected.fun, abs=1e-7)
    assert list(result.prices.values()) == approx(-expected.ineqlin.marginals, abs=1e-5)
    policy_score = score(model, result.policy, horizon=horizon)
    assert policy_score.value == approx(result.start_value)
    assert policy_score.totals == approx(result.totals)
    assert policy_score.totals["cost"] <= max_cost + 1e-9
    assert policy_score.totals["risk"] >= min_risk - 1e-9


def test_binding_limit_gives_stochastic_policy():
    result = constrained(TRAM_MODEL, at_most={"rides": 1})
    assert result.start_value == approx(-8)
    assert result.totals["rides"] == approx(1)
    assert result.prices["rides"] == approx(1)
    assert result.chances_of(5) == approx({"tram": 5 / 7, "walk": 2 / 7})
    assert "walk 29%, tram 71%" in str(result)
    assert "at most 1" in str(result)


@pytest.mark.parametrize(
    ("max_rides", "expected_value", "expected_multiplier"),
    [(0, -9, 1), (5 / 3, -22 / 3, 0), (9, -22 / 3, 0)],
)
def test_multiplier_is_marginal_reward_of_relaxing_limit(
    max_rides, expected_value, expected_multiplier
):
    result = constrained(TRAM_MODEL, at_most={"rides": max_rides})
    assert result.start_value == approx(expected_value, abs=1e-8)
    assert result.prices["rides"] == approx(expected_multiplier, abs=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at_most": {"rides": -1}}, "'rides' cannot be at most -1: the nearest total is 0"),
        ({"at_most": {"fares": 1}}, r"measure 'fares'.*\['rides'\]"),
        ({"at_most": {"rides": np.nan}}, r"at_most\['rides'\].*finite"),
        ({"at_most": 3}, "at_most must be a mapping"),
        ({}, "at_most and at_least are both empty"),
    ],
)
def test_invalid_limits_raise_model_error(arguments, message):
    with pytest.raises(mdp_gym.ModelError, match=message):
        constrained(TRAM_MODEL, **arguments)


def test_upper_limit_makes_infinite_optimum_finite():
    model = build_model(("mine", "dig", "mine", 1, 3), ("mine", "leave", "end", 1, -1))
    model = model.with_measures(cost=lambda state, action, next_state: 2 * (action == "dig"))
    result = constrained(model, at_most={"cost": 10})
    assert result.start_value == approx(14)
    assert result.prices["cost"] == approx(1.5)
    with pytest.raises(UndefinedValueError, match="unbounded"):
        constrained(model, at_least={"cost": 10})


def test_small_limit_keeps_relative_accuracy():
    model = build_model(
        (0, "fast", 1, 1e-9, -1),
        (0, "fast", "end", 1 - 1e-9, -1),
        (0, "slow", "end", 1, -3),
        (1, "slow", "end", 1, 0),
    ).with_measures(crash=lambda state, action, next_state: next_state == 1)
    result = constrained(model, at_most={"crash": 2.5e-10})
    assert result.start_value == approx(-2.5)
    assert result.prices["crash"] == approx(2e9)


class HoleCostWrapper(gym.Wrapper):
    """Reports a cost of 1 in `info` when a FrozenLake episode terminates in a hole."""

    def step(self, action):
        observation, reward, terminated, truncated, _ = self.env.step(action)
        info = {"cost": 1} if terminated and not reward else {}
        return observation, reward, terminated, truncated, info


@pytest.mark.slow
def test_measure_is_read_from_env_info():
    env = HoleCostWrapper(gym.make("FrozenLake-v1"))
    result = constrained(env, at_most={"cost": 0.06}, horizon=100)
    assert result.totals["cost"] == approx(0.06)
    episodes = [mdp_agents.rollout(env, result.policy, seed=seed) for seed in range(1000)]
    hole_frequency = np.mean([episode.terminated and not episode.utility for episode in episodes])
    assert hole_frequency == approx(0.06, abs=0.025)


def test_optimum_without_stationary_policy_raises():
    env = HoleCostWrapper(gym.make("FrozenLake-v1"))
    with pytest.raises(UndefinedValueError, match=r"optimum is 0\.28, but"):
        constrained(env, at_most={"cost": 0.06})


def test_error_names_time_limit_as_horizon():
    env = HoleCostWrapper(gym.make("FrozenLake-v1", max_episode_steps=70))
    with pytest.raises(UndefinedValueError, match="horizon=70, which is the env's time limit"):
        constrained(env, at_most={"cost": 0.06})
    assert constrained(env, at_most={"cost": 0.06}, horizon=70).totals["cost"] == approx(0.06)


def build_cost_model(*rows):
    """Build a model from rows that end with the reward and the measure "cost"."""
    return mdp_gym.from_transitions(rows, start="s", ends=["end"], measures=["cost"])


def build_one_step_model(*points):
    """Build a model with one action for each (cost, reward) point."""
    return build_cost_model(
        *(("s", action, "end", 1, reward, cost) for action, (cost, reward) in enumerate(points))
    )


@pytest.mark.parametrize("options", [{}, {"discount": 0.5}, {"horizon": 3}])
@pytest.mark.parametrize("large_cost", [1e15, 1e100])
def test_unused_large_amounts_do_not_affect_result(options, large_cost):
    model = build_cost_model(
        ("s", "good", "end", 1, 10, 2),
        ("s", "free", "end", 1, 0, 0),
        ("s", "costly", "end", 1, 11, large_cost),
        ("s", "detour", "trap", 1, 0, 0),
        ("trap", "free", "end", 1, -large_cost, large_cost),
    )
    result = constrained(model, at_most={"cost": 1}, **options)
    assert (result.start_value, result.totals["cost"], result.prices["cost"]) == approx((5, 1, 5))
    assert result.error_bound < 1e-9


def test_cost_with_large_offset_keeps_accuracy():
    model = build_one_step_model((1e9, 0), (1e9 + 1, 3), (1e9 + 2, 4))
    assert constrained(model, at_most={"cost": 1e9 + 0.5}).start_value == approx(1.5)


def test_measure_that_is_equal_under_all_policies_has_no_price():
    rows = [("s", n, "s", n / 10, 1, 0) for n in range(1, 10)]
    rows += [("s", n, "end", 1 - n / 10, 1, 1) for n in range(1, 10)]
    result = constrained(build_cost_model(*rows), at_most={"cost": 1}, at_least={"cost": 1})
    assert (result.start_value, result.prices["cost"]) == approx((10, 0))


def test_zero_limit_gives_deterministic_safe_policy():
    model = build_cost_model(
        ("s", "safe", "end", 1, 0, 0),
        ("s", "risky", "end", 0.999, 1, 0),
        ("s", "risky", "end", 0.001, 1, 1),
    )
    result = constrained(model, at_most={"cost": 0})
    assert (result.start_value, result.totals, result.chances_of("s")) == (
        0,
        {"cost": 0},
        {"safe": 1},
    )
    assert result.prices["cost"] == approx(1000)


def test_limit_that_needs_infinite_reward_raises():
    model = build_cost_model(
        ("s", "free", "t", 1, 0, 0), ("s", "toll", "end", 1, 0, 7), ("t", "wait", "t", 1, -2, 0)
    )
    with pytest.raises(UndefinedValueError, match="meets the limits has an infinite"):
        constrained(model, at_most={"cost": 0})


def test_very_long_episode_is_mixed_with_small_probability():
    model = build_cost_model(
        ("s", "go", "s", 1 - 2**-46, 1, 1),
        ("s", "go", "end", 2**-46, 1, 1),
        ("s", "stop", "end", 1, 0, 0),
    )
    assert constrained(model, at_most={"cost": 1}).start_value == approx(1)


def test_tie_between_staying_and_terminating_is_resolved():
    model = build_cost_model(
        ("s", "wait", "s", 1, 0, 0),
        ("s", "win", "end", 1, 2, 2),
        ("s", "leave", "t", 1, 0, 0),
        ("t", "leave", "end", 1, 0, 0),
    )
    assert constrained(model, at_most={"cost": 1}).chances_of("s") == approx(
        {"win": 0.5, "leave": 0.5}
    )


def test_error_bound_includes_duality_gap():
    model = build_one_step_model((0, 100), (1, 101.5), (2, 102))
    result = constrained(model, at_most={"cost": 1}, tolerance=0.5)
    assert result.start_value < 101.25  # the search stopped early
    assert result.start_value + result.error_bound >= 101.5


def test_gap_near_tolerance_is_closed():
    points = [(cost, 1 + 1e-7 * np.sqrt(cost)) for cost in range(9)]
    result = constrained(build_one_step_model(*points), at_most={"cost": 2})
    assert result.start_value == approx(points[2][1], rel=1e-9)


@pytest.mark.parametrize("limit", [0, 1])
@pytest.mark.parametrize("options", [{}, {"discount": 0.5}, {"horizon": 2}])
def test_unvisited_states_take_best_action(limit, options):
    model = build_cost_model(
        ("s", "bad", "end", 1, 0, 0),
        ("s", "good", "end", 1, 1, 2),
        ("s", "detour", "avoided", 1, -9, 0),
        *((state, "bad", "end", 1, -5, 0) for state in ("avoided", "unreachable")),
        *((state, "good", "end", 1, -1, 0) for state in ("avoided", "unreachable")),
    )
    result = constrained(model, at_most={"cost": limit}, **options)
    assert [result.action_of(state) for state in ("avoided", "unreachable")] == ["good", "good"]


@pytest.mark.parametrize("reward", [3, -3])
def test_price_of_two_sided_limit_is_that_of_binding_side(reward):
    model = build_one_step_model((0, 0), (1, reward))
    result = constrained(model, at_most={"cost": 0.75}, at_least={"cost": 0.25})
    assert result.prices == approx({"cost": 3})
