"""Regret under the average-reward criterion."""

import gymnasium as gym
import numpy as np
import pytest
from learning_utils import EPISODIC_LEARNERS

import mdp_gym
from mdp_agents import QLearning, RecordRegret, average_reward, learning_curve


def measure_gaps(model):
    env = RecordRegret(mdp_gym.MDPEnv(model), average=True)
    gaps = np.zeros((model.num_states, model.num_actions))
    for state, action in np.ndindex(gaps.shape):
        env.reset(options={"state": state})
        gaps[state, action] = env.step(action)[-1]["regret"]
    return gaps


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("seed", range(5))
def test_long_run_mean_gap_equals_loss_of_gain(seed, scale):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(5), (5, 3))
    model = mdp_gym.from_matrices(transitions, scale * rng.normal(size=(5, 3)), action_axis=1)
    gaps = measure_gaps(model)
    result = average_reward(model, rng.dirichlet(np.ones(3), 5))
    expected = average_reward(model).start_gain - result.start_gain
    assert (result.shares * gaps).sum() / scale == pytest.approx(expected / scale)
    assert not gaps.min(axis=1).any()


def test_gaps_of_transient_state_and_of_lost_gain():
    rows = [(0, 0, 1, 1, -5), (0, 1, 1, 1, 2), (0, 2, 2, 1, 100)]
    rows += [(state, action, state, 1, 2 - state) for state in (1, 2) for action in range(3)]
    gaps = measure_gaps(mdp_gym.from_transitions(rows, start=0))
    assert gaps.tolist() == [[7, 0, np.inf], [0, 0, 0], [0, 0, 0]]


def test_average_excludes_discount(dice):
    with pytest.raises(ValueError, match="excludes a discount"):
        RecordRegret(dice, average=True, discount=0.9)


@pytest.mark.parametrize("learner_class", EPISODIC_LEARNERS)
@pytest.mark.parametrize("time_limit", [-1, 100])
def test_directed_learner_attains_optimal_gain(learner_class, time_limit):
    env = gym.make("mdp_gym/RiverSwim-v0", max_episode_steps=time_limit)
    curve = learning_curve(
        env, learner_class, 100, seeds=2, checkpoints=[0], average=True, max_steps=500
    )
    optimal_gain = average_reward(env).start_gain
    assert curve.regret == pytest.approx(np.tile([optimal_gain - 0.005, 0], (2, 1)))
    assert "per step" in repr(curve)


def test_online_regret_is_sum_of_gaps():
    model = mdp_gym.from_transitions([(0, 0, 0, 1, 1), (0, 1, 0, 1, 3)], start=0)
    curve = learning_curve(model, QLearning, 3, seeds=2, average=True, max_steps=50)
    assert curve.online_regret == pytest.approx(3 * 50 - curve.returns)


def test_discounted_episode_without_termination_ends_at_negligible_weight():
    curve = learning_curve(gym.make("mdp_gym/Forest-v0"), QLearning, 300, seeds=2, checkpoints=1)
    assert (curve.steps == 132).all()  # 0.9**131 > 1e-6 > 0.9**132
    assert not curve.regret.any()
