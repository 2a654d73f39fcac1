"""Tests of `compute_pareto_front`. `test_exact_optima.py` compares it with exact fractions."""

import numpy as np
import pytest
from families import make_grid
from pytest import approx  # noqa: PT013

import mdp_gym
from mdp_agents import UndefinedValueError, compute_pareto_front, constrained, score


def build_cost_model(rows):
    return mdp_gym.from_transitions(rows, start="s", ends=["end"], measures=["cost"])


@pytest.mark.parametrize(
    ("points", "expected_vertices"),
    [
        ([(0, 0), (0, 1), (3, 4), (2, 4), (1, 2)], [(0, 1), (2, 4)]),
        ([(0, 0), (2, 3), (1, 2), (3, 4), (5, 5)], [(0, 0), (1, 2), (3, 4), (5, 5)]),
        ([(1, 1), (1, 2), (2, 2)], [(1, 2)]),
        ([(0, 0), (2, 10), (1e15, 11)], [(0, 0), (2, 10), (1e15, 11)]),
    ],
    ids=["dominated", "collinear", "single", "large_cost"],
)
def test_front_has_only_vertices(points, expected_vertices):
    rows = [("s", action, "end", 1, reward, cost) for action, (cost, reward) in enumerate(points)]
    front = compute_pareto_front(build_cost_model(rows), "cost")
    assert list(zip(front.totals, front.values, strict=True)) == expected_vertices
    assert len(str(front).splitlines()) == 1 + len(expected_vertices)


@pytest.fixture(scope="module")
def grid():
    model = make_grid(4, 1.0).build_model()
    return model.with_measures(risk=np.random.default_rng(0).random((16, 4)))


@pytest.mark.parametrize("options", [{}, {"discount": 0.9}, {"horizon": 8}])
def test_front_interpolates_constrained_optima(grid, options):
    front = compute_pareto_front(grid, "risk", **options)
    for limit in np.linspace(front.totals[0], front.totals[-1], 4):
        expected = constrained(grid, at_most={"risk": limit}, **options).start_value
        assert np.interp(limit, front.totals, front.values) == approx(expected, rel=1e-8)
    vertex_score = score(grid, front.policies[1], **options)
    assert vertex_score.value == approx(front.values[1])
    assert vertex_score.totals["risk"] == approx(front.totals[1])


def test_larger_tolerance_omits_vertices_within_error_bound(grid):
    exact = compute_pareto_front(grid, "risk", discount=0.9)
    coarse = compute_pareto_front(grid, "risk", discount=0.9, tolerance=0.01)
    errors = exact.values - np.interp(exact.totals, coarse.totals, coarse.values)
    assert len(coarse.totals) < len(exact.totals)
    assert 0 < errors.max() <= coarse.error_bound <= 0.1 * abs(exact.values).max()


def test_unbounded_front_raises():
    model = build_cost_model([("s", "dig", "s", 1, 3, 2), ("s", "leave", "end", 1, 0, 0)])
    with pytest.raises(UndefinedValueError, match=r"unbounded.*discount below 1"):
        compute_pareto_front(model, "cost")
