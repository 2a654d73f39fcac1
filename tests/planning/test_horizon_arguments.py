"""Tests of the planners' `terminal_values` argument."""

import math

import pytest
from pytest import approx  # noqa: PT013

import mdp_gym
from mdp_agents import policy_evaluation, solve


def build_inventory_model():
    """Build the inventory problem of Puterman (1994), section 3.2."""
    capacity = 3
    rows = []
    for stock in range(capacity + 1):
        for order in range(capacity + 1 - stock):
            supply = stock + order
            order_cost = 4 + 2 * order if order else 0
            for demand, probability in enumerate([0.25, 0.5, 0.25]):
                sales = min(demand, supply)
                reward = 8 * sales - order_cost - supply
                rows.append((stock, order, supply - sales, probability, reward))
    return mdp_gym.from_transitions(rows, start=0)


def test_terminal_values_default_to_zero():
    assert solve(build_inventory_model(), horizon=3).values * 16 == approx([67, 129, 194, 227])


@pytest.mark.parametrize(
    "terminal_values", [[0, 2, 4, 6], {1: 2, 2: 4, 3: 6}, lambda stock: 2 * stock]
)
def test_terminal_values_as_array_mapping_or_function(terminal_values):
    model = build_inventory_model()
    optimum = solve(model, horizon=3, terminal_values=terminal_values)
    evaluation = policy_evaluation(
        model, optimum.policy, horizon=3, terminal_values=terminal_values
    )
    for solution in (optimum, evaluation):
        assert solution.values == approx([5.125, 8.65625, 12.5625, 15.125])
        for t in range(4):
            expected = solve(model, horizon=3 - t, terminal_values=terminal_values).values
            assert solution.values_at(t) == approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"terminal_values": [0] * 4}, "terminal_values requires horizon"),
        ({"horizon": 1, "terminal_values": [0] * 3}, "shape"),
        ({"horizon": 1, "terminal_values": {7: 1}}, "state 7"),
        ({"horizon": 1, "terminal_values": [0, math.nan, 0, 0]}, "of 1 must be finite"),
    ],
)
def test_invalid_terminal_values_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        solve(build_inventory_model(), **arguments)
