"""The distribution plot of a measure."""

import pytest

import mdp_agents
import mdp_gym


def test_bars_show_total_of_measure():
    model = mdp_gym.DiceGameMDP().model.with_measures(rolls=lambda state, action, _: 1.0)
    ax = mdp_agents.plot.distribution(model, mdp_agents.always_stay, measure="rolls")
    assert ax.get_xlabel() == "total rolls"
    assert ax.patches[0].get_center() == pytest.approx((1, 1 / 3 / 2))
