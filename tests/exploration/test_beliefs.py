"""Policies on belief states use the history, but not the hidden state."""

import numpy as np
import pytest
from custom_envs import HiddenCoinEnv, TMazeEnv

from mdp_agents import monte_carlo_evaluation, rollout, score, solve


def test_observation_policy_is_scored_under_hidden_state():
    assert score(HiddenCoinEnv(price=0.2), [0, 1, 2]).value == pytest.approx(0.8)
    assert score(HiddenCoinEnv(price=0.2), np.eye(3)[[0, 1, 0]]).value == pytest.approx(0.5)


def test_history_dependent_policy_is_optimal_in_simulation():
    solution = solve(TMazeEnv())
    assert solution.start_value == 1
    assert score(TMazeEnv(), solution.policy).regret == 0
    assert {rollout(TMazeEnv(), solution.policy, seed=seed).utility for seed in range(20)} == {1}
    assert monte_carlo_evaluation(TMazeEnv(), solution.policy, 50).interval == (1, 1)


def test_history_dependent_policy_rejects_query_by_observation():
    solution = solve(TMazeEnv())
    with pytest.raises(ValueError, match="more memory"):
        solution.policy(3, 2)
    with pytest.raises(ValueError, match="more memory"):
        solution.action_of(3, t=2)
