"""A large, slowly mixing Markov chain is solved by sparse LU factorization."""

import numpy as np
import pytest
from families import make_grid
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spsolve

import mdp_agents


def test_random_walk_on_grid_matches_scipy():
    model = make_grid(110, 1.0).build_model()
    state_count = model.num_states
    policy = mdp_agents.random_policy(model)
    states, actions = model.compute_outcome_sources()
    probabilities = model.prob * policy.table[states, actions]
    transitions = csr_array((probabilities, (states, model.next_state)), (state_count, state_count))
    rewards = np.bincount(states, probabilities * model.reward, state_count)

    solution = mdp_agents.policy_evaluation(model, policy)
    assert "sparse LU" in solution.method
    expected_values = spsolve(eye_array(state_count) - transitions, rewards)
    assert solution.values == pytest.approx(expected_values, rel=1e-9)

    expected_values = np.zeros(state_count)
    for _ in range(200):
        expected_values = rewards + transitions @ expected_values
    solution = mdp_agents.policy_evaluation(model, policy, horizon=200)
    assert solution.values == pytest.approx(expected_values)
