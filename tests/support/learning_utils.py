"""Learners, envs and a training shortcut that the tests of `mdp_agents.learning` share."""

import gymnasium as gym

from mdp_agents import (
    UCBVI,
    LinearQLearning,
    ModelBasedMonteCarlo,
    ModelFreeMonteCarlo,
    PosteriorSampling,
    QLearning,
    Reinforce,
    Sarsa,
    learning_curve,
)

EPSILON_GREEDY_LEARNERS = [QLearning, Sarsa, ModelFreeMonteCarlo, ModelBasedMonteCarlo]
EPISODIC_LEARNERS = [PosteriorSampling, UCBVI]
LINEAR_LEARNERS = [LinearQLearning, Reinforce]
ALL_LEARNERS = [*EPSILON_GREEDY_LEARNERS, *EPISODIC_LEARNERS, *LINEAR_LEARNERS]


def make_river_swim_env():
    """Return RiverSwim with a time limit of 20 steps."""
    return gym.make("mdp_gym/RiverSwim-v0")


def make_uncompiled_subclass(learner_class):
    """Return an equivalent class that `learning_curve` trains through `env.step`."""
    return type(f"Uncompiled{learner_class.__name__}", (learner_class,), {})


def train_learner(env, learner_class, num_episodes, checkpoints=2):
    """Train with one seed, and return the learner and its curve."""
    learners = []

    def make_learner(env, seed):
        learners.append(learner_class(env, seed))
        return learners[-1]

    curve = learning_curve(env, make_learner, num_episodes, seeds=1, checkpoints=checkpoints)
    return learners[-1], curve
