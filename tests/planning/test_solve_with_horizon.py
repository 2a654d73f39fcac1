"""Finite-horizon planning with `solve`."""

import pytest
from examples import build_model

from mdp_agents import solve


def test_long_horizon_has_tight_error_bound(tram):
    solution = solve(tram, horizon=1_000_000)
    assert abs(solution.start_value + 22 / 3) <= solution.error_bound < 1e-12


@pytest.mark.parametrize(("horizon", "expected"), [(9, 1), (10, 0)])
def test_horizon_defines_value_of_oscillating_return(horizon, expected):
    model = build_model(("a", 0, "b", 1, 1), ("b", 0, "a", 1, -1))
    assert solve(model, horizon=horizon).start_value == expected
