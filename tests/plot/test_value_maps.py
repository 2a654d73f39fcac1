"""Tests of `plot.values`."""

import gymnasium as gym
import numpy as np
import pytest
from examples import build_model
from plot_inspection import get_legend_labels, render_texts
from textbook import build_gridworld

from mdp_agents import plot, solve
from mdp_gym import CarRentalEnv, FlakyTramMDP


def test_bars_show_values_colored_by_action(tram):
    solution = solve(tram)
    bars = sorted(plot.values(solution).patches, key=lambda bar: bar.get_x())
    assert [bar.get_height() for bar in bars] == solution.values.tolist()
    assert bars[0].get_facecolor() == bars[5].get_facecolor() != bars[4].get_facecolor()


def test_legend_of_large_model_lists_every_action():
    ax = plot.values(solve(FlakyTramMDP(10**5)))
    assert get_legend_labels(ax) == ["walk", "tram", "(terminal)"]


def test_infinite_values_are_drawn_as_text():
    model = build_model(
        ("a", "x", "end", 1, 2), ("down", "y", "down", 1, -1), ("up", "x", "up", 1, 1)
    )
    texts = render_texts(plot.values(solve(model)))
    assert {text.get_position()[0]: text.get_text() for text in texts} == {2: "-inf", 3: "+inf"}


@pytest.mark.parametrize(
    ("env_id", "shape", "position", "expected_direction"),
    [("CliffWalking-v1", (4, 12), (0, 3), (0, -1)), ("FrozenLake-v1", (4, 4), (0, 0), (-1, 0))],
)
def test_arrow_directions_are_inferred_from_transitions(
    env_id, shape, position, expected_direction
):
    [arrows] = plot.values(solve(gym.make(env_id)), shape).collections
    [index] = np.flatnonzero((position == arrows.XY.round()).all(axis=1))
    assert (np.sign(arrows.U[index]), np.sign(arrows.V[index])) == expected_direction


@pytest.mark.parametrize("env_id", ["CliffWalking-v1", "FrozenLake-v1"])
def test_shape_must_match_state_count(env_id):
    with pytest.raises(ValueError, match=r"shape \(3, 3\) has 9 cells"):
        plot.values(gym.make(env_id), (3, 3))


def test_actions_that_are_not_moves_have_no_arrows():
    assert not plot.values(solve(CarRentalEnv())).collections


@pytest.mark.parametrize("make_label", [tuple, str, lambda cell: f"{cell[0]},{cell[1]}"])
@pytest.mark.slow
def test_cell_positions_follow_state_labels(make_label):
    solution = solve(build_gridworld(make_label))
    for ax in (plot.values(solution), plot.values(solution, (3, 4)), plot.values(solution.model)):
        image = ax.images[0].get_array()
        assert image[2].tolist() == pytest.approx([0.705, 0.655, 0.611, 0.388], abs=1e-3)
        assert np.argwhere(image.mask).tolist() == [[0, 3], [1, 1], [1, 3]]
        positions = {
            text.get_text(): np.round(text.get_position()).tolist() for text in render_texts(ax)
        }
        assert positions["0.918"] == [2, 0]
        assert positions["+0.96"] == [3, 0]
        assert get_legend_labels(ax) == ["start", "terminal (entry reward)"]


def test_terminal_cells_show_entry_rewards():
    ax = plot.values(build_gridworld(tuple))
    assert {"+0.96", "-1.04"} <= {text.get_text() for text in ax.texts}


def test_cliff_cells_are_covered_and_low_values_are_red():
    value_image, cliff_image, *_ = plot.values(gym.make("CliffWalking-v1"), (4, 12)).images
    covered_cells = np.argwhere(~cliff_image.get_array().mask).tolist()
    assert covered_cells == [[3, column] for column in range(1, 11)]
    red, _, blue, _ = value_image.to_rgba(-14)
    assert red > 2 * blue
