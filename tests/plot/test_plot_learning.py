"""Tests of the plots of learning curves."""

import pytest
from plot_inspection import get_legend_labels

from mdp_agents import QLearning, learning_curve, plot


def test_regret_plots_mean_and_reports_truncated_episodes(tram):
    curve = learning_curve(tram, QLearning, 50, seeds=3, max_steps=4)
    ax = plot.regret({"_$q$": curve})
    assert ax.lines[0].get_ydata() == pytest.approx(curve.regret.mean(axis=0))
    assert get_legend_labels(ax) == [f"_$q$; {curve.num_cut} episodes truncated"]
