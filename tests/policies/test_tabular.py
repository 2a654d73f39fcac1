"""Direct calls of a `TabularPolicy`."""

import numpy as np
import pytest

from mdp_agents import monte_carlo_evaluation, rollout, solve


def test_batch_of_observations_returns_array_of_actions(tram):
    assert solve(tram).policy(np.array([3, 4])).tolist() == [0, 1]


@pytest.mark.parametrize("observation", ["A", 1.5, (1, 2), None])
def test_observation_that_is_not_an_index_raises(tram, observation):
    with pytest.raises(ValueError, match="action_of"):
        solve(tram).policy(observation)


def test_q_table_is_rejected_as_probabilities(tram):
    with pytest.raises(ValueError, match="greedy_policy"):
        rollout(tram, np.full((10, 2), -1.0))


def test_finite_horizon_policy_depends_on_step(dice):
    solution = solve(dice, horizon=3)
    expected = 4 + 2 / 3 * (4 + 2 / 3 * 10)
    assert [solution.policy(0, t) for t in range(3)] == [1, 1, 0]
    assert solution.q_values[0] == pytest.approx([10, expected])
    estimate = monte_carlo_evaluation(dice, solution.policy, 3000, seed=0)
    assert estimate.mean == pytest.approx(expected, abs=4 * estimate.standard_error)


def test_finite_horizon_policy_requires_step(dice):
    with pytest.raises(ValueError, match=r"policy\(observation, t\)"):
        solve(dice, horizon=3).policy(0)
