"""Tests of `plot.graph`."""

from itertools import combinations

import gymnasium as gym
import pytest
from examples import build_branching_model, build_dense_model
from matplotlib import pyplot
from plot_inspection import render_texts

from mdp_agents import always_quit, plot, solve
from mdp_gym import FlakyTramMDP


@pytest.mark.parametrize(
    "problem",
    [
        FlakyTramMDP(),
        FlakyTramMDP(1),
        FlakyTramMDP(10**5),
        build_branching_model(),
        build_dense_model(),
    ],
)
@pytest.mark.slow
def test_labels_do_not_overlap(problem):
    boxes = [text.get_window_extent() for text in render_texts(plot.graph(problem))]
    assert 0 < len(boxes) < 100
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_graph_shows_model_and_highlights_policy(dice):
    _, ax = pyplot.subplots()
    assert plot.graph(dice, always_quit, ax=ax) is ax
    texts = {text.get_text(): text for text in render_texts(ax)}
    assert texts.keys() == {"in", "end", "quit", "stay", "1: 10", "0.667: 4", "0.333: 4"}
    assert texts["1: 10"].get_color() != texts["0.667: 4"].get_color()
    assert texts["quit"].get_bbox_patch().get_linestyle() == "--"


@pytest.mark.slow
def test_graph_includes_every_state_of_small_lake():
    lake = gym.make("FrozenLake-v1")
    for policy in (None, solve(lake).policy):
        texts = render_texts(plot.graph(lake, policy))
        first_lines = {text.get_text().splitlines()[0] for text in texts}
        assert first_lines >= set(map(str, range(16)))
