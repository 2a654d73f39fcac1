"""Posterior sampling and UCBVI."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from learning_utils import ALL_LEARNERS, EPISODIC_LEARNERS, make_river_swim_env

import mdp_gym
from mdp_agents import UCBVI, PosteriorSampling, QLearning, learning_curve
from mdp_agents.learning.episodic_kernels import run_planner


@pytest.mark.parametrize("learner_class", EPISODIC_LEARNERS)
def test_episodic_learner_solves_river_swim(learner_class):
    curve = learning_curve(make_river_swim_env(), learner_class, 1000, checkpoints=1)
    assert curve.online_regret.sum(axis=1).mean() < 150
    assert curve.online_regret[:, -100:].sum(axis=1).mean() < 2
    assert curve.regret.max() < 0.01


@pytest.mark.parametrize("learner_class", EPISODIC_LEARNERS)
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9), (1, -1e9)])
def test_exploration_is_independent_of_reward_scale_and_offset(learner_class, scale, offset):
    model = make_river_swim_env().unwrapped.model
    model = model.with_unchecked_reward(scale * model.reward + offset)
    env = gym.wrappers.TimeLimit(mdp_gym.MDPEnv(model), 20)
    curve = learning_curve(env, learner_class, 1000, seeds=5, checkpoints=1)
    assert curve.online_regret.sum(axis=1).mean() < 200 * scale


@pytest.mark.parametrize("learner_class", ALL_LEARNERS)
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e4, 0), (1, 1e6), (1, -1e6)])
def test_learner_finds_best_arm_at_any_scale_and_offset(learner_class, scale, offset):
    outcomes = [(0, 1, 1), (1, 0.3, 10), (1, 0.7, 0)]
    rows = [(0, arm, 1, prob, scale * reward + offset) for arm, prob, reward in outcomes]
    model = mdp_gym.from_transitions(rows, start=0, ends=[1])
    curve = learning_curve(model, learner_class, 4000, seeds=10, checkpoints=1)
    assert np.quantile(curve.regret, 0.85) < 0.05 * scale  # The wrong arm loses 2.


@pytest.mark.parametrize("learner_class", EPISODIC_LEARNERS)
def test_default_horizon_solves_deep_sea(learner_class):
    curve = learning_curve(
        gym.make("mdp_gym/DeepSea-v0"), learner_class, 3000, seeds=2, checkpoints=1
    )
    assert curve.online_regret.sum(axis=1).max() < 1000
    assert curve.regret.max() < 1e-9


def test_known_reward_bound_reduces_regret():
    learner = partial(UCBVI, max_reward=1)
    curve = learning_curve(make_river_swim_env(), learner, 1000, checkpoints=1)
    assert curve.online_regret.sum(axis=1).mean() < 60


def test_epsilon_greedy_learner_fails_on_river_swim():
    curve = learning_curve(make_river_swim_env(), QLearning, 1000, checkpoints=1)
    assert curve.online_regret.sum(axis=1).mean() > 1000


@pytest.mark.parametrize("learner_class", EPISODIC_LEARNERS)
@pytest.mark.parametrize(
    ("env_id", "num_episodes", "max_regret"),
    [
        ("FlakyTram-v0", 2000, 1e-9),
        ("DiceGame-v0", 2000, 1e-9),
        pytest.param("Blackjack-v1", 600, 0.3, marks=pytest.mark.slow),
    ],
)
def test_low_regret_without_time_limit(learner_class, env_id, num_episodes, max_regret):
    learner = partial(learner_class, horizon=20)
    curve = learning_curve(gym.make(env_id), learner, num_episodes, seeds=3, checkpoints=1)
    assert np.median(curve.regret) <= max_regret


def test_sampled_models_have_posterior_moments():
    learner = PosteriorSampling(make_river_swim_env(), 0)
    for next_state, reward in ((1, 0.0), (1, 2.0), (1, 4.0), (2, 6.0)):
        learner.incorporate_feedback(0, 0, reward, next_state, False)
    learner.incorporate_feedback(1, 0, 4.0, 2, False)
    learner.incorporate_feedback(2, 0, 0.0, 3, True)
    planner = learner.planner_state
    sample_count = 20_000
    probabilities = np.zeros((sample_count, 7))  # Six states, and termination.
    rewards = np.zeros(sample_count)
    for index in range(sample_count):
        planner.summary["plan_count"] = 0  # The first plan has no exploration budget.
        run_planner(planner, learner.learner_state, learner.rng)
        slots = slice(planner.model_slot_counts[0, 0])
        next_states = planner.next_states[0, 0, slots]
        np.add.at(probabilities[index], next_states, planner.model_probabilities[0, 0, slots])
        rewards[index] = planner.model_rewards[0, 0]

    # The Dirichlet posterior has total weight 5: four observations, and a prior over the
    # visited states and termination.
    prior = np.array([1, 1, 1, 0, 0, 0, 1]) / 4
    expected_mean = (np.array([0, 3, 1, 0, 0, 0, 0]) + prior) / 5
    expected_variance = expected_mean * (1 - expected_mean) / 6
    assert probabilities.mean(axis=0) == pytest.approx(expected_mean, abs=0.005)
    assert probabilities.var(axis=0) == pytest.approx(expected_variance, rel=0.15)

    # The normal-gamma prior acts as one more observation of the largest reward. The mean rewards
    # of the three pairs are 3, 2 and 6 below it.
    reward_scale = (3 * 2 * 6) ** (1 / 3)
    observed_rewards = np.array([6, 0, 2, 4, 6])
    gamma_shape = 3
    gamma_rate = reward_scale**2 + ((observed_rewards - observed_rewards.mean()) ** 2).sum() / 2
    assert rewards.mean() == pytest.approx(observed_rewards.mean(), rel=0.05)
    assert rewards.var() == pytest.approx(gamma_rate / (5 * (gamma_shape - 1)), rel=0.05)
