"""`compute_successor_features`, and the forms of `features`."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from dense_chains import build_sparse_system, make_dense_problem, make_slippery_grid
from scipy import sparse
from scipy.sparse.linalg import spsolve

import mdp_agents
import mdp_gym
from mdp_agents import compute_successor_features

PATH = mdp_gym.from_transitions(
    [("a", "go", "b", 1, 0), ("b", "go", "end", 1, 0)], start="a", ends=["end"], discount=0.5
)


@pytest.mark.parametrize("discount", [0, 0.9, 1])
def test_successor_representation_ignores_the_time_limit(discount):
    problem = make_dense_problem(0, discount)
    env = gym.wrappers.TimeLimit(mdp_gym.MDPEnv(problem.model), 2)
    matrix, _ = problem.compute_chain(problem.policy)
    actual = compute_successor_features(env, problem.policy, np.eye(6))
    assert actual[:-1, :-1] == pytest.approx(np.linalg.inv(np.eye(5) - discount * matrix[:5, :5]))
    assert not actual[-1].any()
    assert not actual[:, -1].any()


@pytest.mark.parametrize("discount", [0.9, 1])
def test_badly_scaled_features_on_a_grid(discount):
    model = make_slippery_grid(15, discount)
    policy = np.full((225, 4), 0.25)
    features = np.random.default_rng(0).normal(size=(225, 3)) * [1e-100, 1, 1e100]
    features[-1] = 0
    expected = spsolve(build_sparse_system(model, policy)[0], features)
    assert compute_successor_features(model, policy, features) == pytest.approx(
        expected, abs=0, rel=1e-8
    )


@pytest.mark.parametrize(
    "features",
    [
        [[1, 2], [4, 8], [np.nan, 7]],
        sparse.csr_array([[1, 2], [4, 8], [0, 0]]),
        {"b": [4, 8], "a": [1, 2]},
        {"b": {"x": 4, "y": 8}, "a": {"y": 2, "x": 1}},
        pd.DataFrame({"x": [4, 1], "y": [8, 2]}, index=["b", "a"]),
        lambda observation: [4**observation, 2 * 4**observation],
    ],
)
def test_forms_of_features(features):
    assert compute_successor_features(PATH, [0] * 3, features).tolist() == [[3, 6], [4, 8], [0, 0]]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (np.ones(3), r"shape \(3, K\)"),
        (np.ones((2, 3)), r"shape \(3, K\)"),
        ([[1], [np.inf], [0]], "state 'b'"),
        ({"a": [1]}, "no value for state 'b'"),
        ({"a": [1], "c": [1]}, "unknown state 'c'"),
        (lambda observation: 1.0, "a vector"),
        (lambda observation: [1] * (observation + 1), "must have shape"),
    ],
)
def test_invalid_features(features, message):
    with pytest.raises(mdp_gym.ModelError, match=message):
        compute_successor_features(PATH, [0] * 3, features)


def test_time_dependent_policy_stops_at_its_horizon():
    policy = mdp_agents.TabularPolicy([[0, 0, 0]], timed=True)
    assert compute_successor_features(PATH, policy, [[1], [4], [0]]).tolist() == [[1], [4], [0]]


def test_recurrent_state_at_discount_one():
    model = mdp_gym.from_transitions([("a", "go", "b", 1, 0), ("b", "go", "b", 1, 0)], start="a")
    assert compute_successor_features(model, [0, 0], [[2], [0]]).tolist() == [[2], [0]]
    with pytest.raises(mdp_agents.UndefinedValueError, match="feature 1 is infinite"):
        compute_successor_features(model, [0, 0], np.eye(2))


@pytest.mark.slow
def test_function_of_tuple_observations():
    env = gym.make("Blackjack-v1")
    sums = compute_successor_features(env, lambda hand: int(hand[0] < 17), lambda hand: [1])
    expected_steps = mdp_agents.score(env, lambda hand: int(hand[0] < 17)).expected_steps
    assert mdp_gym.from_env(env).start @ sums[:, 0] == pytest.approx(expected_steps)
