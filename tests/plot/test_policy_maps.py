"""Tests of `plot.policy`."""

import gymnasium as gym
import numpy as np
import pytest
from examples import build_model
from matplotlib.text import Text
from plot_inspection import get_legend_labels

from mdp_agents import plot, solve
from mdp_gym import CarRentalEnv, GamblerEnv, from_function, from_transitions


def test_numeric_labels_are_used_as_coordinates():
    [stakes] = plot.policy(solve(GamblerEnv())).lines
    assert stakes.get_xydata()[50].tolist() == [50, 50]


def test_car_rental_map_matches_textbook():
    ax = plot.policy(solve(CarRentalEnv()))
    transfers = ax.images[0].get_array()
    assert transfers[20, 0] == 5
    assert transfers[0, 20] == -4
    assert transfers[10, 10] == 0
    assert not ax.yaxis_inverted()
    assert not ax.collections  # a transfer is not a move, so it has no arrow


def test_action_names_label_y_axis(tram):
    assert [tick.get_text() for tick in plot.policy(tram).get_yticklabels()] == ["walk", "tram"]


def test_blackjack_has_panels_for_hard_and_soft_hands():
    hard_ax, soft_ax = plot.policy(gym.make("Blackjack-v1")).figure.axes
    assert soft_ax.get_title() == "usable ace = 1"
    assert soft_ax.get_ylabel() == "player's sum"
    row_of_17 = 17 - 4  # the lowest sum is 4
    assert hard_ax.images[0].get_array()[row_of_17].tolist() == [0] * 10
    assert soft_ax.images[0].get_array()[row_of_17].tolist() == [1] * 10


def test_tied_actions_are_marked():
    [tie_markers] = plot.policy(GamblerEnv()).collections
    assert [51, 1] in tie_markers.get_offsets().tolist()
    tied_arrows, policy_arrows = plot.policy(gym.make("FrozenLake-v1"), (4, 4)).collections
    assert len(tied_arrows.XY) == 4
    assert len(policy_arrows.XY) == 11


def test_time_dependent_policy_has_row_for_each_step(dice):
    image = plot.policy(solve(dice, horizon=3)).images[0].get_array()
    assert image[:, 0].tolist() == [1, 1, 0]


def test_time_dependent_grid_policy_has_panels_unless_step_is_selected():
    solution = solve(gym.make("FrozenLake-v1"), horizon=30)
    titles = [ax.get_title() for ax in plot.policy(solution, (4, 4)).figure.axes]
    assert titles[0] == "step 0"
    assert titles[-1] == "step 29"
    assert len(plot.policy(solution, (4, 4), t=7).figure.axes) == 1


def build_open_grid(side):
    def step(state, action, _):
        row = np.clip(state.row + np.array([-1, 1, 0, 0])[action], 0, side - 1)
        column = np.clip(state.column + np.array([0, 0, -1, 1])[action], 0, side - 1)
        return (row, column), 1.0, -1.0

    states = {"row": range(side), "column": range(side)}
    return from_function(step, states=states, actions=range(4), events=range(1), start=(0, 0))


def test_dense_map_has_color_for_every_cell():
    actions = np.random.default_rng(0).integers(4, size=(40, 40))
    ax = plot.policy(build_open_grid(40), policy=actions.ravel())
    assert ax.images[0].get_array().tolist() == actions.tolist()
    assert get_legend_labels(ax)[:4] == ["↑ 0", "↓ 1", "← 2", "→ 3"]
    assert not ax.collections


@pytest.mark.parametrize("side", [3, 20])
def test_stochastic_cell_is_divided_by_probability(side):
    table = np.eye(4)[[0] * side**2]
    table[0] = [0.3, 0.7, 0, 0]
    ax = plot.policy(build_open_grid(side), policy=table)
    stripes = ax.images[0].get_array()[0].reshape(side, -1)
    assert stripes.mean(axis=1).tolist() == [0.7] + [0] * (side - 1)
    assert any("↑ 0: 30%\n↓ 1: 70%" in text.get_text() for text in ax.findobj(Text))


@pytest.mark.parametrize("draw_plot", [plot.policy, plot.graph])
def test_action_probabilities_are_written(dice, draw_plot):
    ax = draw_plot(dice, policy=[[0.25, 0.75], [1, 0]])
    assert {"25%", "75%"} <= {text.get_text() for text in ax.texts}


def test_no_two_legend_entries_share_color():
    model = build_model(*[((i // 4, i % 4), f"drug {i}", "end", 1, 1) for i in range(16)])
    ax = plot.policy(model)
    colors = [handle.get_facecolor() for handle in ax.get_legend().legend_handles]
    assert len(set(colors)) == len(colors)
    assert "other actions (5)" in get_legend_labels(ax)


@pytest.mark.parametrize(
    ("age_count", "expected"), [(3, "terminal (entry reward)"), (30, "terminal, entry reward +1")]
)
def test_death_is_not_labelled_as_goal(age_count, expected):
    ages = range(age_count)
    rows = [((age, "alive"), "wait", (age, "dead"), 1, 1) for age in ages]
    model = from_transitions(rows, start=(0, "alive"), ends=[(age, "dead") for age in ages])
    assert get_legend_labels(plot.values(model)) == ["start", expected]


def test_states_that_share_cell_are_counted_only_if_they_differ():
    solution = solve(gym.make("Blackjack-v1"))  # a natural has the observation of another soft 21
    assert "not shown" not in plot.policy(solution).get_xlabel()
    assert "not shown" in plot.values(solution).get_xlabel()
