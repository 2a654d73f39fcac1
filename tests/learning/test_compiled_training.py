"""Equivalence of the compiled training loop and training through `env.step`."""

import gymnasium as gym
import numpy as np
import pytest
from examples import build_branching_model
from learning_utils import ALL_LEARNERS, make_uncompiled_subclass, train_learner

import mdp_gym

ENV_FACTORIES = {
    "discounted_time_limit": lambda: gym.make("FlakyTram-v0", max_episode_steps=6, discount=0.9),
    # This env raises on an unavailable action.
    "unavailable_actions": lambda: mdp_gym.MDPEnv(build_branching_model()),
    "toy_text": lambda: gym.make("FrozenLake-v1"),
}


@pytest.mark.parametrize("learner_class", ALL_LEARNERS)
@pytest.mark.parametrize("make_env", ENV_FACTORIES.values(), ids=ENV_FACTORIES)
def test_compiled_trainer_matches_step_trainer(learner_class, make_env):
    learner, curve = train_learner(make_env(), learner_class, 150)
    subclass = make_uncompiled_subclass(learner_class)
    expected_learner, expected_curve = train_learner(make_env(), subclass, 150)
    assert np.array_equal(curve.steps, expected_curve.steps)
    assert curve.returns == pytest.approx(expected_curve.returns)
    assert curve.regret == pytest.approx(expected_curve.regret)
    assert curve.online_regret == pytest.approx(expected_curve.online_regret)
    assert learner.q_table == pytest.approx(expected_learner.q_table)
