"""The epsilon-greedy baselines."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from custom_envs import TaxiActionMasker
from learning_utils import (
    ALL_LEARNERS,
    EPSILON_GREEDY_LEARNERS,
    make_uncompiled_subclass,
    train_learner,
)

import mdp_agents
import mdp_gym
from mdp_agents import ModelFreeMonteCarlo, QLearning, Sarsa, learning_curve


@pytest.mark.parametrize("learner_class", EPSILON_GREEDY_LEARNERS)
@pytest.mark.parametrize(
    ("env_id", "num_episodes", "max_regret"),
    [
        ("FlakyTram-v0", 5000, 1e-9),
        ("DiceGame-v0", 20_000, 1e-9),
        pytest.param("Taxi-v4", 100_000, 1, marks=pytest.mark.slow),
        pytest.param("FrozenLake-v1", 100_000, 0.1, marks=pytest.mark.slow),
    ],
)
def test_default_hyperparameters_reach_low_regret(learner_class, env_id, num_episodes, max_regret):
    curve = learning_curve(gym.make(env_id), learner_class, num_episodes, seeds=5, checkpoints=1)
    assert np.median(curve.regret) <= max_regret


@pytest.mark.parametrize(
    ("learner_class", "expected"), [(QLearning, -2), (Sarsa, -2), (ModelFreeMonteCarlo, 0)]
)
def test_updates_match_closed_form(tram, learner_class, expected):
    learner = learner_class(tram, 0, step_size=0.5, discount=0.5, epsilon=0)
    assert isinstance(learner, mdp_agents.Learner)
    for _ in range(2):
        learner.incorporate_feedback(0, 0, -4, 1, False)
        learner.incorporate_feedback(1, 1, 8, 9, True)
    assert learner.q_table[0, 0] == expected
    assert learner.q_table[1, 1] == 6


@pytest.mark.parametrize("learner_class", EPSILON_GREEDY_LEARNERS)
def test_learner_bootstraps_at_truncation(learner_class):
    rows = [(0, 0, 1, 1, 1), (1, 0, 2, 1, 1), (2, 0, 2, 1, 1)]
    model = mdp_gym.from_transitions(rows, start={0: 0.5, 1: 0.5}, discount=0.5)
    env = gym.wrappers.TimeLimit(mdp_gym.MDPEnv(model), 3)
    learner, _ = train_learner(env, learner_class, 2000)
    assert learner.q_table[:, 0] == pytest.approx([2, 2, 2], abs=0.01)


@pytest.mark.parametrize("learner_class", [QLearning, make_uncompiled_subclass(QLearning)])
@pytest.mark.slow
def test_learner_respects_custom_action_masks(learner_class):
    _, curve = train_learner(TaxiActionMasker(gym.make("Taxi-v4")), learner_class, 20)
    assert (curve.returns >= -curve.steps).all()  # An illegal pickup has reward -10.


@pytest.mark.slow
def test_learner_accepts_tuple_observations():
    learner, curve = train_learner(gym.make("Blackjack-v1"), QLearning, 3000, checkpoints=[0])
    assert curve.regret[0, 1] < curve.regret[0, 0]
    assert learner.policy((21, 10, 0)) == 0


@pytest.mark.parametrize(("learner_class", "follows_edge"), [(QLearning, True), (Sarsa, False)])
def test_only_q_learning_follows_cliff_edge(learner_class, follows_edge):
    env = gym.make("CliffWalking-v1")
    learner, _ = train_learner(env, learner_class, 5000)
    episode = mdp_agents.rollout(env, learner.policy, max_steps=50)
    assert episode.terminated
    assert any(26 <= step.state <= 33 for step in episode.steps) == follows_edge


def test_sarsa_has_lower_online_regret_than_q_learning_on_cliff():
    env = gym.make("CliffWalking-v1")
    curves = {
        cls.__name__: learning_curve(env, partial(cls, epsilon=0.1), 500, checkpoints=1)
        for cls in (Sarsa, QLearning)
    }
    return_lines = mdp_agents.plot.returns(curves).lines
    sarsa_returns, q_learning_returns = (line.get_ydata() for line in return_lines)
    assert sarsa_returns[250:].mean() > q_learning_returns[250:].mean() + 10
    regret_lines = mdp_agents.plot.regret(curves, online=True).lines
    sarsa_regret, q_learning_regret = (line.get_ydata()[-1] for line in regret_lines)
    assert sarsa_regret == pytest.approx(curves["Sarsa"].online_regret.sum(axis=1).mean())
    assert sarsa_regret < q_learning_regret


@pytest.mark.parametrize("learner_class", [QLearning, make_uncompiled_subclass(QLearning)])
def test_step_size_schedule_gives_sample_mean(learner_class):
    model = mdp_gym.from_transitions([(0, 0, 1, 0.5, 0), (0, 0, 1, 0.5, 8)], start=0, ends=[1])
    make_learner = partial(learner_class, step_size=lambda episode: 1 / (episode + 1))
    learner, curve = train_learner(model, make_learner, 50, checkpoints=7)
    assert learner.q_table[0, 0] == pytest.approx(curve.returns.mean())


@pytest.mark.parametrize("learner_class", [Sarsa, make_uncompiled_subclass(Sarsa)])
def test_epsilon_schedule_counts_truncated_episodes(learner_class):
    model = mdp_gym.from_transitions([(0, 0, 0, 1, 0), (0, 1, 0, 1, -1)], start=0)
    make_learner = partial(learner_class, epsilon=lambda episode: float(episode < 3), discount=0)
    curve = learning_curve(model, make_learner, 6, seeds=1, max_steps=50)
    assert (curve.returns[0, :3] < 0).all()
    assert not curve.returns[0, 4:].any()


def test_invalid_schedule_value_names_episode(dice):
    with pytest.raises(ValueError, match=r"epsilon\(3\) must be"):
        learning_curve(dice, partial(QLearning, epsilon=lambda episode: 0.25 - episode / 10), 9)


@pytest.mark.parametrize("learner_class", [*EPSILON_GREEDY_LEARNERS, mdp_agents.LinearQLearning])
def test_initial_value_fills_read_only_q_table(tram, learner_class):
    learner = learner_class(tram, 0, initial_value=2.5)
    assert learner.q_table == pytest.approx(np.full((10, 2), 2.5))
    with pytest.raises(ValueError, match="read-only"):
        learner.q_table[0, 0] = 1


def test_factored_action_masks_are_decoded():
    class FactoredEnv(gym.Env):
        observation_space = gym.spaces.MultiDiscrete([2, 2])
        action_space = gym.spaces.MultiDiscrete([2, 3])

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return np.zeros(2, dtype=int), {}

        def step(self, action):
            return np.ones(2, dtype=int), float(action.sum()), True, False, {}

        def action_masks(self):
            return np.array([True, True, True, True, False])

    learner, curve = train_learner(FactoredEnv(), QLearning, 100)
    assert curve.returns.max() == 2
    assert curve.regret[0, -1] == 0
    assert learner.policy(np.zeros(2, dtype=int)).tolist() == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("learner_class", ALL_LEARNERS)
@pytest.mark.parametrize(
    "name", ["Forest", "Garnet", "GridWorld", "Inventory", "RandomWalk", "VolcanoCrossing"]
)
def test_default_hyperparameters_learn_benchmark_env(learner_class, name):
    env = gym.make(f"mdp_gym/{name}-v0")
    curve = learning_curve(env, learner_class, 1000, seeds=3, checkpoints=1)
    random_regret = mdp_agents.score(env, mdp_agents.random_policy(env)).regret
    assert np.median(curve.regret) < 0.5 * random_regret
