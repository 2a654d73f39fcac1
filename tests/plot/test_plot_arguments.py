"""Tests of the `policy`, `values` and `t` arguments of `plot.policy` and `plot.values`."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from examples import build_model
from plot_inspection import get_bar_heights, get_legend_labels
from textbook import build_gridworld

from mdp_agents import always_stay, always_walk, average_reward, plot, solve


class RightwardAgent:
    def predict(self, observation, deterministic):
        return 2, None


@pytest.mark.parametrize(
    "policy", [np.full(16, 2), np.eye(4)[[2] * 16], lambda _: 2, lambda _, t: 2, RightwardAgent()]
)
def test_policy_map_accepts_every_policy_form(policy):
    [arrows] = plot.policy(gym.make("FrozenLake-v1"), (4, 4), policy=policy).collections
    assert np.sign(arrows.U).tolist() == [1] * 11


def test_values_of_given_policy_are_exact(tram):
    assert get_bar_heights(plot.values(tram, policy=always_walk)) == list(range(-9, 1))


def test_given_policy_is_evaluated_over_horizon_of_solution(dice):
    ax = plot.values(solve(dice, horizon=2), policy=always_stay)
    assert get_bar_heights(ax) == pytest.approx([4 + 2 / 3 * 4, 0])


def test_value_array_is_drawn_without_actions(tram):
    ax = plot.values(tram, values=np.arange(10))
    assert get_bar_heights(ax) == list(range(10))
    assert ax.get_legend() is None


def test_value_series_is_aligned_by_label():
    model = build_gridworld()
    series = pd.Series({cell: 10.0 * cell[0] + cell[1] for cell in sorted(model.states)})
    assert plot.values(model, values=series).images[0].get_array()[2].tolist() == [20, 21, 22, 23]


def test_bias_can_be_plotted_as_values(dice):
    result = average_reward(dice)
    assert get_bar_heights(plot.values(result, values=result.bias)) == result.bias.tolist()


def test_step_is_selected_and_named(dice):
    solution = solve(dice, horizon=3)
    ax = plot.values(solution, t=2)
    assert get_bar_heights(ax) == [10, 0]
    assert ax.get_ylabel() == "value at step 2 (horizon 3)"
    assert plot.policy(solution, t=2).get_ylabel() == "action at step 2"
    lake_solution = solve(gym.make("FrozenLake-v1"), horizon=9)
    assert plot.policy(lake_solution, (4, 4), t=7).get_title() == "step 7"


def test_undefined_states_show_no_action():
    rows = [((0, 0), "x", (0, 1), 1, 1), ((0, 1), "x", "end", 1, 1), ((1, 0), "x", "end", 1, 1)]
    ax = plot.policy(build_model(*rows), policy=solve(build_model(*rows[:2])).policy)
    assert "no action" in get_legend_labels(ax)
    assert [text.get_position() for text in ax.texts] == [(0, 0), (1, 0)]


@pytest.mark.parametrize(
    ("draw_plot", "arguments", "message"),
    [
        (plot.policy, {"shape": always_stay}, "policy="),
        (plot.values, {"shape": np.array([1, 2])}, "values="),
        (plot.values, {"values": [1, 2, 3]}, r"shape \(2,\)"),
        (plot.policy, {"policy": [7, 0]}, "action 7"),
        (plot.policy, {"policy": lambda _, t: 0}, "pass the step"),
        (plot.policy, {"t": -1}, "t must"),
    ],
)
def test_invalid_arguments_are_rejected(dice, draw_plot, arguments, message):
    with pytest.raises(ValueError, match=message):
        draw_plot(dice, **arguments)


def test_policy_or_values_without_problem_are_rejected(dice):
    solution = solve(dice)
    with pytest.raises(ValueError, match=r"got TabularPolicy\. Pass the Solution"):
        plot.policy(solution.policy)
    with pytest.raises(ValueError, match=r"got ndarray\. Pass the Solution"):
        plot.values(solution.values)


def test_infinite_optimum_is_plotted_within_time_limit():
    ax = plot.values(gym.make("mdp_gym/RiverSwim-v0"))
    assert ax.patches[0].get_height() == pytest.approx(3.397264)
