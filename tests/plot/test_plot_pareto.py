"""Tests of `plot.pareto_front`."""

import pytest

import mdp_gym
from mdp_agents import compute_pareto_front, plot

MEASURE = r"$\notacommand$"


def test_front_is_drawn_with_literal_measure_name():
    rows = [("s", "a", "end", 1, 0, 0), ("s", "b", "end", 1, 3, 2)]
    model = mdp_gym.from_transitions(rows, start="s", ends=["end"], measures=[MEASURE])
    ax = plot.pareto_front(compute_pareto_front(model, MEASURE))
    ax.figure.canvas.draw()
    assert ax.lines[0].get_xydata().tolist() == [[0, 0], [2, 3]]
    assert "notacommand" in ax.get_xlabel()


def test_problem_is_rejected(dice):
    with pytest.raises(TypeError, match="compute_pareto_front"):
        plot.pareto_front(dice)
