"""Constrained optima and Pareto fronts of badly scaled models, against exact fractions."""

import re
from fractions import Fraction

import pytest
from constrained_models import (
    interpolate_front,
    parse_reported_optimum,
    sample_limit,
    sample_measured_problem,
)
from pytest import approx  # noqa: PT013
from seed_ranges import make_seed_parameters

import mdp_gym
from mdp_agents import UndefinedValueError, average_reward, compute_pareto_front, constrained

SEEDS = make_seed_parameters(150, 15)
DISCOUNTS = [1 - 2**-7, 1 - 2**-10]  # with dense and with sparse elimination


def compute_step_scale(problem, name):
    """Return the largest amount of an outcome, other than the prohibitive ones."""
    model = problem.model
    amounts = model.reward if name == "reward" else model.measures[name]
    return abs(amounts[model.compute_outcome_sources()[1] == 0]).max() or abs(amounts).max()


def assert_is_optimal(result, value, cost, exact_totals, vertices, limit, cost_scale):
    exact_cost, exact_value = exact_totals
    assert result.converged
    assert abs(Fraction(value) - exact_value) <= result.error_bound
    assert abs(Fraction(value) - interpolate_front(vertices, limit)) <= result.error_bound
    assert exact_cost <= limit + 1e-9 * max(abs(limit), cost_scale)
    assert cost == approx(float(exact_cost), rel=1e-9, abs=1e-9 * cost_scale)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("discount", DISCOUNTS)
def test_discounted_optimum_is_within_error_bound(seed, discount):
    problem = sample_measured_problem(seed, discount)
    vertices = problem.compute_front(problem.compute_totals)
    limit = sample_limit(seed, vertices)
    result = constrained(problem.model, at_most={"cost": limit})
    exact_totals = problem.compute_totals(problem.build_chain(result.policy))
    cost_scale = compute_step_scale(problem, "cost")
    assert_is_optimal(
        result, result.start_value, result.totals["cost"], exact_totals, vertices, limit, cost_scale
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_unichain", [True, False])
def test_gain_per_unit_of_time_is_within_error_bound(seed, is_unichain):
    problem = sample_measured_problem(seed, 1.0, is_unichain)
    vertices = problem.compute_front(problem.compute_gains)
    unconstrained = average_reward(problem.model, duration="time")
    assert abs(Fraction(unconstrained.start_gain) - vertices[-1][1]) <= unconstrained.error_bound
    limit = sample_limit(seed, vertices)
    try:
        result = average_reward(problem.model, duration="time", at_most={"cost": limit})
    except UndefinedValueError as error:
        assert not is_unichain
        assert limit not in [cost for cost, _ in vertices]  # a deterministic policy attains those
        reported_optimum = parse_reported_optimum(error)
        assert reported_optimum == approx(float(interpolate_front(vertices, limit)), rel=1e-6)
        return
    exact_gains = problem.compute_gains(problem.build_chain(result.policy))
    cost_scale = compute_step_scale(problem, "cost") / compute_step_scale(problem, "time")
    cost = result.measure_gains["cost"]
    assert_is_optimal(result, result.start_gain, cost, exact_gains, vertices, limit, cost_scale)


@pytest.mark.parametrize("seed", SEEDS)
def test_infeasible_limit_reports_total_that_is_feasible(seed):
    problem = sample_measured_problem(seed, 0.5)
    min_cost = float(problem.compute_front(problem.compute_totals)[0][0])
    cost_scale = compute_step_scale(problem, "cost") or 1
    with pytest.raises(mdp_gym.ModelError, match="nearest total") as error:
        constrained(problem.model, at_most={"cost": min_cost - 1e-6 * cost_scale})
    nearest_total = float(re.search(r"total is (\S+)\. ", str(error.value))[1])
    assert nearest_total == approx(min_cost, rel=1e-9, abs=1e-11 * cost_scale)
    assert constrained(problem.model, at_most={"cost": nearest_total}).converged


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("discount", DISCOUNTS)
def test_pareto_front_has_exact_vertices(seed, discount):
    problem = sample_measured_problem(seed, discount)
    expected = problem.compute_front(problem.compute_totals)
    front = compute_pareto_front(problem.model, "cost")
    attained = [problem.compute_totals(problem.build_chain(policy)) for policy in front.policies]
    assert front.converged
    assert attained == sorted(attained)
    costs, values = (list(map(float, amounts)) for amounts in zip(*attained, strict=True))
    assert front.totals == approx(costs, rel=1e-9, abs=1e-9 * compute_step_scale(problem, "cost"))
    assert front.values == approx(
        values, rel=1e-9, abs=1e-9 * compute_step_scale(problem, "reward")
    )
    assert costs[0] == approx(float(expected[0][0]), rel=1e-9, abs=0)
    for cost, value in expected:
        assert value - interpolate_front(attained, max(cost, attained[0][0])) <= front.error_bound
