"""The error bound of backward induction covers its rounding errors."""

from fractions import Fraction

import pytest
from examples import build_model

import mdp_agents


@pytest.mark.parametrize(
    "tolerance",
    [pytest.param(1e-9, id="bound per step"), pytest.param(1e-12, id="bound per state")],
)
@pytest.mark.slow
def test_bound_covers_rounding_over_long_horizon(tolerance):
    model = build_model(
        ("a", 0, "a", 0.3, 0.1),
        ("a", 0, "b", 0.7, 0.7),
        ("b", 0, "a", 1, 0.3),
        ("b", 1, "b", 1, 0.1),
    )
    solution = mdp_agents.solve(model, horizon=600, tolerance=tolerance)
    stay_probability = Fraction(0.3) / (Fraction(0.3) + Fraction(0.7))
    values = {"a": 0, "b": 0}
    for _ in range(600):
        stay_value = Fraction(0.1) + values["a"]
        move_value = Fraction(0.7) + values["b"]
        values = {
            "a": stay_probability * stay_value + (1 - stay_probability) * move_value,
            "b": max(Fraction(0.3) + values["a"], Fraction(0.1) + values["b"]),
        }
    error = abs(Fraction(solution.start_value) - values["a"])
    assert 1e-13 < error <= solution.error_bound <= tolerance * values["a"]


def test_bound_covers_cancellation_within_step():
    rows = []
    for state in "ab":
        rows += [(state, 0, "a", 0.3, 7e8 + 1), (state, 0, "b", 0.7, -3e8)]
    solution = mdp_agents.solve(build_model(*rows), horizon=5, tolerance=1e-3)
    weighted_reward = Fraction(0.3) * Fraction(7e8 + 1) - Fraction(0.7) * Fraction(3e8)
    expected_value = 5 * weighted_reward / (Fraction(0.3) + Fraction(0.7))
    assert 1e-9 < abs(Fraction(solution.start_value) - expected_value) <= solution.error_bound
