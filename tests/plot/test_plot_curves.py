"""Tests of `plot.convergence` and `plot.estimates`."""

import pytest

from mdp_agents import monte_carlo_evaluation, plot, solve, trace, tram_if_possible


def test_convergence_plots_distances_on_log_scale(tram):
    for result in (trace(tram), solve(tram)):
        ax = plot.convergence(result)
        assert ax.get_yscale() == "log"
        assert ax.lines[0].get_ydata().tolist() == result.distances.tolist()


def test_convergence_title_reports_iteration_limit(tram):
    assert "max_iters" in plot.convergence(trace(tram, max_iters=3)).get_title()
    assert not plot.convergence(trace(tram)).get_title()


def test_last_estimate_equals_monte_carlo_evaluation(tram):
    policy = tram_if_possible(tram)
    mean_line, exact_line = plot.estimates(tram, policy, 9000, seed=1).lines
    estimate = monte_carlo_evaluation(tram, policy, 9000, seed=1)
    assert mean_line.get_ydata()[-1] == pytest.approx(estimate.mean)
    assert exact_line.get_ydata()[0] == pytest.approx(-12)
