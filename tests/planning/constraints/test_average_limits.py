"""Limits, measures and durations under average reward, against closed forms and HiGHS."""

from fractions import Fraction

import numpy as np
import pytest
from constrained_models import interpolate_front
from pytest import approx  # noqa: PT013
from scipy.optimize import linprog
from seed_ranges import make_seed_parameters

import mdp_gym
from mdp_agents import UndefinedValueError, average_reward

ARRIVAL_RATE = Fraction(1, 4)
SERVICE_RATES = {"slow": Fraction(1, 4), "fast": Fraction(5, 8)}


def build_cost_model(*rows):
    """Build a model from rows that end with the reward and the measures "cost" and "hours"."""
    ends = ["end"] if any(row[2] == "end" for row in rows) else []
    return mdp_gym.from_transitions(rows, start="a", ends=ends, measures=["cost", "hours"])


def build_queue(capacity):
    """Build a queue in which fast service costs 1 per step, and a full buffer loses arrivals."""
    rows = [
        (length, action, next_length, float(probability), -(action == "fast"), is_lost)
        for length in range(capacity + 1)
        for action, rate in SERVICE_RATES.items()
        for next_length, probability, is_lost in [
            (min(length + 1, capacity), ARRIVAL_RATE, int(length == capacity)),
            (max(length - 1, 0), rate, 0),
            (length, 1 - ARRIVAL_RATE - rate, 0),
        ]
    ]
    return mdp_gym.from_transitions(rows, start=0, ends=[], measures=["loss"])


def compute_threshold_gains(capacity, threshold):
    """Return the (loss, reward) of the policy that serves fast from the length `threshold` on."""
    weights = [Fraction(1)]
    for length in range(1, capacity + 1):
        rate = SERVICE_RATES["fast" if length >= threshold else "slow"]
        weights.append(weights[-1] * ARRIVAL_RATE / rate)
    return ARRIVAL_RATE * weights[-1] / sum(weights), -sum(weights[threshold:]) / sum(weights)


@pytest.mark.parametrize("max_loss", [1e-3, 1e-6, 1e-12, 1e-20])
def test_rare_loss_limit_matches_threshold_policies(max_loss):
    capacity = 60
    points = [compute_threshold_gains(capacity, threshold) for threshold in range(1, capacity + 2)]
    result = average_reward(build_queue(capacity), at_most={"loss": max_loss})
    assert result.converged
    assert abs(result.start_gain - interpolate_front(points, max_loss)) <= result.error_bound < 1e-9
    assert result.measure_gains["loss"] == approx(max_loss, rel=1e-9, abs=0)


def test_infeasible_limit_reports_least_gain():
    least_loss = float(compute_threshold_gains(20, 1)[0])
    with pytest.raises(mdp_gym.ModelError, match=f"nearest gain is {str(least_loss)[:8]}"):
        average_reward(build_queue(20), at_most={"loss": 0})


@pytest.mark.parametrize("seed", make_seed_parameters(60, 6))
@pytest.mark.slow
def test_two_limits_with_durations_match_linear_program(seed):
    rng = np.random.default_rng(seed)
    state_count = int(rng.choice([3, 12, 40]))
    transitions = 0.9 * rng.dirichlet(np.full(state_count, 0.1), (state_count, 3))
    transitions += 0.1 * np.roll(np.eye(state_count), 1, axis=1)[:, None]
    rewards, costs, output = rng.normal(size=(3, state_count, 3))
    hours = 10 ** rng.uniform(-2, 2, (state_count, 3))
    reward_scale, cost_scale = rng.choice([1e-12, 1, 1e12], 2)
    measures = {"cost": cost_scale * costs, "output": output, "hours": hours}
    model = mdp_gym.from_matrices(
        transitions, reward_scale * rewards, action_axis=1, measures=measures
    )
    uniform = average_reward(model, np.full((state_count, 3), 1 / 3), duration="hours")
    max_cost = uniform.measure_gains["cost"]
    min_output = uniform.measure_gains["output"]
    flow = np.eye(state_count).repeat(3, axis=1) - transitions.reshape(-1, state_count).T
    expected = linprog(
        -rewards.ravel(),
        A_ub=[costs.ravel(), -output.ravel()],
        b_ub=[max_cost / cost_scale, -min_output],
        A_eq=np.vstack([flow, hours.ravel()]),
        b_eq=np.eye(state_count + 1)[-1],
    )
    result = average_reward(
        model, duration="hours", at_most={"cost": max_cost}, at_least={"output": min_output}
    )
    assert result.converged
    assert result.start_gain / reward_scale == approx(-expected.fun, rel=1e-6)
    prices = np.array([result.prices["cost"] * cost_scale, result.prices["output"]]) / reward_scale
    assert prices == approx(-expected.ineqlin.marginals, rel=1e-4, abs=1e-9)
    assert result.shares.ravel() == approx(expected.x * hours.ravel(), abs=1e-6)


def test_durations_define_gain_bias_and_shares():
    model = build_cost_model(("a", "go", "b", 1, 8, 2, 1), ("b", "go", "a", 1, 0, 0, 3))
    result = average_reward(model, duration="hours")
    assert result.gain == approx([2, 2])
    assert result.measure_gains == approx({"cost": 0.5, "hours": 1})
    assert result.shares.ravel() == approx([0.25, 0.75])
    assert result.bias == approx([4.5, -1.5])
    assert str(result).splitlines()[1].split() == ["a", "2", "4.5", "go"]
    assert "per unit of hours" in str(result)
    assert average_reward(model).measure_gains == approx({"cost": 1, "hours": 2})


@pytest.mark.parametrize("other_state", ["c", "end"])
def test_start_state_randomizes_between_recurrent_classes(other_state):
    model = build_cost_model(
        ("a", "left", "b", 1, 0, 0, 1),
        ("a", "right", other_state, 1, 0, 0, 7),
        ("b", "left", "b", 1, 8, 2, 2),
        ("c", "left", "c", 1, 0, 0, 5),
    )
    result = average_reward(model, duration="hours", at_most={"cost": 0.25})
    assert result.start_gain == approx(1)
    assert result.chances_of("a") == approx({"left": 0.25, "right": 0.75})


def build_two_site_model(move_reward):
    return build_cost_model(
        ("a", "stay", "a", 1, 2, 2, 1),
        ("b", "stay", "b", 1, 0, 0, 1),
        ("a", "move", "b", 1, move_reward, 1, 1),
        ("b", "move", "a", 1, move_reward, 1, 1),
    )


@pytest.mark.parametrize("max_cost", [0.5, 1, 1.5])
def test_tied_moves_connect_recurrent_classes(max_cost):
    result = average_reward(build_two_site_model(1), at_most={"cost": max_cost})
    assert (result.start_gain, result.measure_gains["cost"]) == approx((max_cost, max_cost))


def test_optimum_without_stationary_policy_raises():
    with pytest.raises(UndefinedValueError, match=r"optimum is 1, but.*Use constrained"):
        average_reward(build_two_site_model(0), at_most={"cost": 1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"duration": "cost"}, "got 0 for action 'stay' in state 'b'"),
        ({"duration": "days"}, "no measure 'days'"),
        ({"policy": [0, 0], "at_most": {"cost": 1}}, "only if policy is None"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        average_reward(build_two_site_model(0), **arguments)
