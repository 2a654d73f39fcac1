"""Policies from rules and tables over labels."""

from collections import defaultdict

import gymnasium as gym
import pandas as pd
import pytest

import mdp_agents
import mdp_gym
from mdp_agents import labelled_policy, rollout, score, solve


def test_key_error_of_a_function_propagates(tram):
    with pytest.raises(KeyError, match="threshold"):
        labelled_policy(tram, lambda state: {}["threshold"], default="walk")


@pytest.mark.parametrize(
    "rule",
    [
        {5: "tram"},
        {5: "tram"}.get,
        defaultdict(lambda: "walk", {5: "tram"}),
        pd.Series({5: "tram", 3: None}),
    ],
)
def test_default_applies_where_rule_has_no_entry(tram, rule):
    assert score(tram, labelled_policy(tram, rule, default="walk")).regret == 0


@pytest.mark.parametrize("rule", [{"5": "tram"}, pd.Series({"5": "tram"})])
def test_entry_for_unknown_state_raises(tram, rule):
    with pytest.raises(ValueError, match="unknown state '5'"):
        labelled_policy(tram, rule, default="walk")


def test_rule_of_state_and_step_applies_to_any_horizon_and_label_order():
    rows = [("a", "x", "b", 1, 1), ("a", "y", "a", 1, 10), ("b", "x", "b", 1, 100)]
    model = mdp_gym.from_transitions(rows, start="a")
    policy = labelled_policy(model, lambda state, t: "y" if state == "a" and t < 2 else "x")
    assert [policy(0, t) for t in range(3)] == [1, 1, 0]
    for problem in (model, mdp_gym.from_transitions(rows[::-1], start="a")):
        assert score(problem, policy, horizon=5).value == 221
        assert rollout(problem, policy, max_steps=4).utility == 121


@pytest.mark.parametrize("horizon", [None, 12])
def test_frame_of_stochastic_policy_rebuilds_it(horizon):
    model = mdp_gym.FlakyTramMDP().model.with_measures(rides=lambda _, action, __: action == "tram")
    result = mdp_agents.constrained(model, at_most={"rides": 1}, horizon=horizon)
    frame = result.to_frame().sample(frac=1, random_state=0)
    totals = frame.groupby(["state", "step"] if horizon else "state").probability.sum()
    assert totals.to_numpy() == pytest.approx(1)
    for policy in (frame, labelled_policy(model, frame)):
        rebuilt = score(model, policy)
        assert (rebuilt.value, rebuilt.totals["rides"]) == pytest.approx((result.start_value, 1))


def test_frame_of_deterministic_policy_rebuilds_it():
    env = gym.make("FrozenLake-v1")
    solution = solve(env, horizon=100)
    assert score(env, labelled_policy(env, solution.to_frame()[::-1])).regret == 0
