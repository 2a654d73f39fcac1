"""The error bound of the gain holds at loose tolerances and on ill-conditioned models."""

import numpy as np
import pytest
from examples import build_model
from families import make_garnet

import mdp_gym
from mdp_agents import average_reward
from mdp_agents.engine.average_reward import communicating
from mdp_agents.engine.core.options import Options
from mdp_agents.engine.core.sparse_mdp import build_sparse_mdp


def test_bound_covers_loose_relative_value_iteration():
    model = make_garnet(400, 1.0).build_model()
    accurate = average_reward(model, tolerance=1e-12)
    approximate = average_reward(model, tolerance=1e-2)
    error = abs(approximate.start_gain - accurate.start_gain)
    assert 100 * accurate.error_bound < error <= approximate.error_bound


@pytest.mark.parametrize(
    ("entry_rows", "expected_gain"),
    [([], 17 / 11), ([("in", "go", "a", 0.5, 0), ("in", "go", "end", 0.5, 0)], 17 / 22)],
)
def test_bound_covers_loose_end_component_gain(entry_rows, expected_gain):
    rows = [("a", 0, "a", 0.9, 1), ("a", 0, "b", 0.1, 1), ("a", 1, "a", 1, 0), ("b", 0, "a", 1, 7)]
    result = average_reward(build_model(*entry_rows, *rows), tolerance=1e-2)
    assert 1e-9 < abs(result.start_gain - expected_gain) <= result.error_bound


def test_upper_bound_holds_if_policy_improvement_fails(monkeypatch):
    # The self-loop has a gain of 1, and the cycle a gain of 4/3.
    model = build_model(
        ("a", "stay", "a", 1, 1),
        ("a", "go", "b", 1, 0),
        ("b", "go", "c", 1, 0),
        ("c", "go", "a", 1, 4),
    )
    mdp = build_sparse_mdp(model, 1.0)
    labels = mdp.is_terminal.astype(np.uint32)
    initial = communicating._evaluate_policy_gains(mdp, labels, mdp.get_first_choices(), Options())
    assert initial.gain[0] == 1
    improved = communicating._improve_by_dinkelbach(mdp, labels, initial, Options())
    assert improved.gain[0] == pytest.approx(4 / 3)

    monkeypatch.setattr(communicating, "_evaluate_policy_gains", lambda *args: initial)
    unimproved = communicating._improve_by_dinkelbach(mdp, labels, initial, Options())
    assert unimproved.upper_bound[0] >= 4 / 3


@pytest.mark.parametrize("seed", range(3))
def test_gain_of_long_birth_death_chain_whose_bias_may_overflow(seed):
    rng = np.random.default_rng(seed)
    state_count = 5000
    states = np.arange(state_count).repeat(9)
    actions = np.tile(np.arange(3).repeat(3), state_count)
    next_states = np.clip(states + np.tile([-1, 0, 1], 3 * state_count), 0, state_count - 1)
    probabilities = rng.dirichlet([1, 1, 1], (state_count, 3))
    rewards = rng.normal(size=(state_count, 3))
    model = mdp_gym.from_arrays(
        states, actions, next_states, probabilities.ravel(), rewards.repeat(3), start=0
    )
    result = average_reward(model)

    # The stationary distribution follows from detailed balance.
    policy_index = (np.arange(state_count), result.policy.table)
    down_probabilities, _, up_probabilities = probabilities[policy_index].T
    log_weights = np.cumsum(np.r_[0, np.log(up_probabilities[:-1] / down_probabilities[1:])])
    weights = np.exp(log_weights - log_weights.max())
    expected_gain = np.average(rewards[policy_index], weights=weights)
    assert result.converged
    assert result.start_gain == pytest.approx(expected_gain, rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.slow
def test_gain_of_weakly_coupled_clusters(seed):
    rng = np.random.default_rng(seed)
    transitions = np.zeros((100, 2, 100))
    for state, action in np.ndindex(100, 2):
        cluster_states = state // 20 * 20 + rng.choice(20, 2, replace=False)
        transitions[state, action, cluster_states] = 0.5 - 5e-7
        transitions[state, action, rng.integers(100)] += 1e-6
    rewards = rng.integers(-5, 6, (100, 2))
    result = average_reward(mdp_gym.from_matrices(transitions, rewards, action_axis=1))

    policy_index = (np.arange(100), result.policy.table)
    limit_matrix = (np.eye(100) + transitions[policy_index]) / 2
    for _ in range(60):
        limit_matrix = limit_matrix @ limit_matrix
        limit_matrix /= limit_matrix.sum(axis=1, keepdims=True)
    assert result.converged
    assert result.gain == pytest.approx(limit_matrix @ rewards[policy_index], abs=1e-8)


def test_zero_gain_among_negative_rewards_is_exact():
    rare_probability = 2.0**-10
    rows = [
        ("a", 0, "b", 1, -1),
        ("c", 1, "d", 1 - rare_probability, -1),
        ("c", 1, "d", rare_probability, 0),
        ("d", 2, "a", 1 - rare_probability, 0),
        ("d", 2, "c", rare_probability, 0),
        ("e", 0, "e", 1, 0),
        ("e", 1, "e", 0.25, 0),
        ("e", 1, "b", 0.75, 0),
        ("b", 0, "f", 1, 0),
        ("b", 2, "e", 1 - rare_probability, 0),
        ("b", 2, "c", rare_probability, -1),
        ("f", 0, "b", 1, 0),
    ]
    result = average_reward(mdp_gym.from_transitions(rows, start="a", ends=[]))
    assert result.converged
    assert result.start_gain == 0
    assert result.error_bound == 0
