"""Policies that are built from labels and from Q tables."""

import numpy as np
import pytest
from examples import build_branching_model

from mdp_agents import epsilon_greedy, greedy_policy, labelled_policy, monte_carlo_evaluation, score


def test_labelled_policy_accepts_function(tram):
    policy = labelled_policy(tram, lambda location: "tram" if location <= 5 else "walk")
    assert policy.table.tolist() == [1] * 5 + [0] * 5


def test_labelled_policy_accepts_mapping():
    assert labelled_policy(build_branching_model(), {"a": "right", "b": "jump"})(1) == 2


def test_labelled_policy_uses_default_for_none_and_missing_entries(tram):
    assert score(tram, labelled_policy(tram, {5: "tram", 2: None}, default="walk")).regret == 0


def test_labelled_policy_rejects_missing_state():
    with pytest.raises(ValueError, match="no action for state 'b'"):
        labelled_policy(build_branching_model(), {"a": "right"})


def test_greedy_policy_ignores_unavailable_actions():
    q_table = [[0, 1, 9], [9, -np.inf, -np.inf], [0, 0, 0]]
    assert greedy_policy(build_branching_model(), q_table).table[:2].tolist() == [1, 1]


def test_greedy_policy_rejects_nan():
    with pytest.raises(ValueError, match="NaN in state 'a'"):
        greedy_policy(build_branching_model(), np.full((3, 3), np.nan))


def test_epsilon_greedy_explores_only_available_actions():
    policy = epsilon_greedy(build_branching_model(), np.zeros((3, 3)), 1)
    assert policy.table[0].tolist() == [0.5, 0.5, 0]


def test_equivalent_stochastic_policies_have_equal_values(tram):
    expected = score(tram, np.full((10, 2), (0.75, 0.25))).value
    for policy in (
        labelled_policy(tram, lambda state: {"walk": 0.75, "tram": 0.25}),
        labelled_policy(tram, {}, default={"tram": 0.25, "walk": 0.75}),
        epsilon_greedy(tram, np.zeros((10, 2)), 0.5),
        lambda observation: np.array([0.75, 0.25], dtype=np.float32),
    ):
        assert score(tram, policy).value == pytest.approx(expected)
        estimate = monte_carlo_evaluation(tram, policy, 2000, seed=0)
        assert abs(estimate.mean - expected) < 4 * estimate.standard_error
