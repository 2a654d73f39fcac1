"""Tests of the printed and HTML tables of results."""

import numpy as np
import pytest
from examples import build_model

import mdp_agents
import mdp_gym
from mdp_agents import policy_evaluation, solve
from mdp_agents.cli.output import serialize_solution
from mdp_agents.planning.result_formatting import format_action_probabilities


def test_only_finite_horizon_output_names_step(dice):
    solution = solve(dice, horizon=3)
    assert repr(solution).startswith("state  value at step 0  action at step 0\n")
    assert "<th>value at step 0</th><th>action at step 0</th>" in solution._repr_html_()
    assert serialize_solution(solution)["step"] == 0
    assert "step" not in repr(solve(dice))


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ([0, 1, 0, 0], ["b"]),
        ([0.3, 0, 0, 0.7], ["a 30%", "4: 70%"]),
        ([0.999, 0.001, 0, 0], ["a >99%", "b <1%"]),
        ([0.992, 0.004, 0.004, 0], ["a 99%", "2 others 1%"]),
        ([0.1, 0.4, 0.3, 0.2], ["b 40%", "c 30%", "2 others 30%"]),
    ],
)
def test_no_possible_action_is_hidden(probabilities, expected):
    assert format_action_probabilities(list("abc4"), np.array(probabilities), 3) == expected


def test_undefined_action_is_not_displayed():
    model = build_model(("a", "x", "end", 1, 1), ("b", "x", "end", 1, 1))
    solution = policy_evaluation(model, solve(build_model(("a", "x", "end", 1, 1))).policy)
    assert ["b", "nan", "(undefined)"] in [line.split() for line in repr(solution).splitlines()]
    assert serialize_solution(solution)["actions"][model.observation_of("b")] is None


def test_state_ranges_follow_numeric_order():
    ages = [0, 29, *range(1, 29)]
    model = build_model(*[(age, "keep" if age < 20 else "sell", "end", 1, 1) for age in ages])
    assert "action: 0-19 keep, 20-29 sell" in repr(solve(model))


def test_table_omits_states_that_were_never_logged():
    model = mdp_gym.from_experience([(0, 0, 1.0, 3, False), (3, 1, 2.0, 5, True)], start=0)
    rows = repr(mdp_agents.solve(model)).splitlines()[1:-1]
    assert [row.split()[0] for row in rows] == ["0", "3", "5"]
