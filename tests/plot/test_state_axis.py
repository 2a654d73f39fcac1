"""Tests of the state axis of plots whose states do not form a grid."""

from collections import namedtuple

import pytest
from examples import build_model
from plot_inspection import get_bar_heights

from mdp_agents import plot, solve
from mdp_gym import GamblerEnv

Stock = namedtuple("Stock", "stock")


def build_unsorted_inventory():
    return build_model(*[(Stock(stock), "sell", "end", 1, stock) for stock in (5, 1, 3)])


@pytest.mark.parametrize("draw_plot", [plot.values, plot.policy])
def test_axis_is_named_after_only_field(draw_plot):
    assert draw_plot(build_unsorted_inventory()).get_xlabel() == "stock"


def test_bars_are_sorted_by_numeric_label():
    ax = plot.values(build_unsorted_inventory())
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["1", "3", "5", "end"]
    assert get_bar_heights(ax) == [1, 3, 5, 0]


def test_points_are_positioned_by_numeric_label():
    solution = solve(GamblerEnv())
    points = plot.values(solution).collections[0].get_offsets().tolist()
    assert dict(points) == {capital: solution.value_of(capital) for capital in range(101)}
