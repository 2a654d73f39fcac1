"""Zero-reward cycles in a learner's greedy policy at discount 1."""

import gymnasium as gym
import pytest
from learning_utils import EPSILON_GREEDY_LEARNERS

import mdp_gym
from mdp_agents import QLearning, learning_curve


@pytest.mark.parametrize("learner_class", EPSILON_GREEDY_LEARNERS)
@pytest.mark.parametrize(
    "env_id", ["FrozenLake-v1", pytest.param("FrozenLake8x8-v1", marks=pytest.mark.slow)]
)
def test_policy_leaves_cycle_if_exit_has_positive_value(learner_class, env_id):
    env = gym.make(env_id, is_slippery=False)
    assert not learning_curve(env, learner_class, 20_000, seeds=10, checkpoints=1).regret.any()


def test_policy_stays_in_cycle_if_exit_has_negative_value():
    model = mdp_gym.from_transitions([(0, 0, 1, 1, -1), (0, 1, 0, 1, 0)], start=0, ends=[1])
    assert not learning_curve(model, QLearning, 50, seeds=3, checkpoints=1).regret.any()
