"""Linear Q-learning and REINFORCE."""

from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from learning_utils import LINEAR_LEARNERS, train_learner
from scipy.sparse import csr_array
from scipy.special import softmax

import mdp_gym
from mdp_agents import LinearQLearning, QLearning, Reinforce, learning_curve, monte_carlo_evaluation


def test_one_hot_features_reproduce_q_learning(tram):
    learner, curve = train_learner(tram, LinearQLearning, 200)
    expected_learner, expected_curve = train_learner(tram, QLearning, 200)
    assert np.array_equal(curve.returns, expected_curve.returns)
    assert learner.q_table == pytest.approx(expected_learner.q_table)


@pytest.mark.parametrize("feature_form", ["array", "sparse", "function", "frame", "mapping"])
def test_q_learning_update_matches_closed_form(tram, feature_form):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(10, 3))
    states = tram.unwrapped.model.states
    features = {
        "array": matrix,
        "sparse": csr_array(matrix),
        "function": matrix.__getitem__,
        "frame": pd.DataFrame(matrix, index=list(states), columns=list("xyz"))[::-1],
        "mapping": dict(reversed(list(zip(states, matrix, strict=True)))),
    }[feature_form]
    learner = LinearQLearning(tram, 0, features=features, step_size=0.1, discount=0.9)
    expected = np.zeros((3, 2))
    for state, action, next_state in rng.integers([9, 2, 10], size=(50, 3)).tolist():
        terminated = next_state == 9
        learner.incorporate_feedback(state, action, -1.0, next_state, terminated)
        target = -1 + 0.9 * (matrix[next_state] @ expected).max() * (not terminated)
        expected[:, action] += 0.1 * (target - matrix[state] @ expected[:, action]) * matrix[state]
    assert learner.weights == pytest.approx(expected)


def test_reinforce_update_matches_closed_form(tram):
    features = np.random.default_rng(0).normal(size=(10, 3))
    learner = Reinforce(tram, 0, features=features, step_size=0.1, discount=0.5)
    steps = [(0, 1, 2.0, 1), (1, 0, -3.0, 2), (2, 1, 8.0, 5)]
    for step in steps:
        learner.incorporate_feedback(*step, False)
    assert not learner.weights.any()
    learner.end_episode()
    expected = sum(
        0.1 * 0.5**t * episode_return * np.outer(features[state], np.eye(2)[action] - 0.5)
        for t, ((state, action, *_), episode_return) in enumerate(
            zip(steps, [2.5, 1, 8], strict=True)
        )
    )
    assert learner.weights == pytest.approx(expected)
    probabilities = softmax(features @ expected, axis=1)
    assert learner.policy.table == pytest.approx(probabilities)
    frequency = np.mean([learner.get_action(0) for _ in range(2000)])
    assert frequency == pytest.approx(probabilities[0, 1], abs=0.04)


@pytest.mark.parametrize("learner_class", LINEAR_LEARNERS)
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_default_step_size_is_independent_of_feature_scale(tram, learner_class, scale):
    learner = partial(learner_class, features=scale * np.eye(10))
    curve = learning_curve(tram, learner, 5000, seeds=3, checkpoints=[0])
    assert np.median(curve.regret[:, -1]) < curve.regret[0, 0] / 4


def test_divergence_does_not_overflow():
    # The features 1 and 2 of Tsitsiklis and Van Roy's example, with every episode cut after a step.
    model = mdp_gym.from_transitions([(0, 0, 1, 1, 1), (1, 0, 1, 1, 0)], start=0, discount=0.99)
    learner_class = partial(LinearQLearning, features=[[1], [2]], step_size=1.0)
    learner, _ = train_learner(
        gym.wrappers.TimeLimit(mdp_gym.MDPEnv(model), 1), learner_class, 2000
    )
    assert 1e99 < learner.weights[0, 0] < np.inf


@pytest.mark.parametrize("learner_class", LINEAR_LEARNERS)
@pytest.mark.slow
def test_tuple_observations_get_one_hot_features(learner_class):
    _, curve = train_learner(gym.make("Blackjack-v1"), learner_class, 3000, checkpoints=[0])
    assert curve.regret[0, 1] < curve.regret[0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("learner_class", LINEAR_LEARNERS)
def test_default_tile_coding_learns_cart_pole(learner_class):
    learner, curve = train_learner(gym.make("CartPole-v1"), learner_class, 200)
    assert curve.returns[0, -50:].mean() > 80  # A random policy lasts 22 steps.
    assert len(learner.q_table) < 11_000
    assert monte_carlo_evaluation(gym.make("CartPole-v1"), learner.policy, 20, seed=0).mean > 80


@pytest.mark.parametrize(
    ("env_id", "features", "message"),
    [
        ("DiceGame-v0", np.eye(3), r"shape \(2, K\)"),
        ("DiceGame-v0", [[np.nan], [0]], "finite"),
        ("DiceGame-v0", lambda state: np.ones(state + 1), "fixed length"),
        ("CartPole-v1", np.eye(2), "function of the observation"),
    ],
)
def test_invalid_features_raise(env_id, features, message):
    with pytest.raises(mdp_gym.ModelError, match=message):
        LinearQLearning(gym.make(env_id), features=features)
