"""Tests of the DataFrame, text and HTML forms of a `Solution`."""

import pytest

from mdp_agents import solve
from mdp_gym import from_transitions


def test_solution_to_frame(dice):
    rows = solve(dice).to_frame().to_numpy().tolist()
    assert rows == [["in", "stay", pytest.approx(12)], ["end", None, 0]]
    frame = solve(dice, horizon=2).to_frame().query("state == 'in'")
    assert frame[["step", "action"]].to_numpy().tolist() == [[0, "stay"], [1, "quit"]]


def test_summary_shows_state_ranges_and_html_escapes_labels():
    rows = [(age, "keep", min(age + 1, 89), 1, -age) for age in range(90)]
    rows += [(age, "<b>replace</b>", 0, 1, -2000) for age in range(90)]
    solution = solve(from_transitions(rows, start=0, discount=0.99))
    threshold = max(age for age in range(90) if solution.action_of(age) == "keep")
    assert threshold > 20
    assert f"0-{threshold} keep, {threshold + 1}-89 <b>replace</b>" in str(solution)
    assert "<b>" not in solution._repr_html_()
    assert "&lt;b&gt;replace" in solution._repr_html_()
