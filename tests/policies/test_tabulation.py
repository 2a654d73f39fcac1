"""Tabulation of policy functions that depend on the time step."""

import pytest

from mdp_agents import always_stay, monte_carlo_evaluation, occupancy, policy_evaluation, score


def test_deterministic_time_dependent_function(dice):
    def select_action(observation, t):
        return int(t < 2)

    expected = 4 + 2 / 3 * (4 + 2 / 3 * 10)
    assert policy_evaluation(dice, select_action, horizon=5).start_value == pytest.approx(expected)
    estimate = monte_carlo_evaluation(dice, select_action, 3000, seed=0)
    assert estimate.mean == pytest.approx(expected, abs=4 * estimate.standard_error)


def test_stochastic_time_dependent_function(dice):
    stay_action = always_stay(0)

    def get_probabilities(observation, t):
        stay_probability = [1.0, 0.5, 0.0][t]
        probabilities = [1 - stay_probability] * 2
        probabilities[stay_action] = stay_probability
        return probabilities

    expected = 4 + 2 / 3 * (0.5 * 10 + 0.5 * (4 + 2 / 3 * 10))
    tabular = policy_evaluation(dice, get_probabilities, horizon=3).policy
    assert tabular.table.shape == (3, 2, 2)
    assert score(dice, get_probabilities, horizon=3).value == pytest.approx(expected)
    assert score(dice, tabular).value == pytest.approx(expected)
    assert occupancy(dice, tabular)[0, stay_action] == pytest.approx(1 + 1 / 3)
    low, high = monte_carlo_evaluation(dice, tabular, 20_000, seed=0).interval
    assert low < expected < high
