"""Tests of `plot.distribution`."""

import pytest

from mdp_agents import always_stay, plot


def test_distribution_shows_probabilities_and_mean(dice):
    ax = plot.distribution(dice, always_stay)
    assert [bar.get_height() for bar in ax.patches[:2]] == pytest.approx([1 / 3, 2 / 9])
    assert ax.lines[0].get_xdata()[0] == pytest.approx(12)
