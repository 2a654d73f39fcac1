"""The error for an env that cannot be explored gives the root cause, and only applicable fixes."""

import copy
import os

import gymnasium as gym
import numpy as np
import pytest
from custom_envs import CallbackEnv, StepCountingLakeEnv, make_one_step_env
from gymnasium import wrappers
from scipy import stats

from mdp_agents import solve
from mdp_gym import ModelError, explore


def make_action_log_env():
    def handle_reset(env):
        env.path.clear()
        return 0

    def handle_step(env, action):
        env.path.append(action)
        env.message = f"{len(env.path)} actions"
        return 0, 0, False

    return CallbackEnv(handle_reset, handle_step, path=[])


def make_unbounded_score_env():
    def handle_reset(env):
        env.points = 0
        return 0

    def handle_step(env, action):
        env.points += action
        return 0, env.points, False

    return CallbackEnv(handle_reset, handle_step)


def make_shuffled_deck_env():
    def handle_reset(env):
        env.deck = env.np_random.permutation(20)
        return 0

    return CallbackEnv(handle_reset, lambda env, action: (1, env.deck[action], True))


def make_iterator_env():
    return CallbackEnv(lambda env: next(env.cards), None, cards=iter([0] * 99))


def draw_st_petersburg_reward(rng):
    reward = 1.0
    while rng.random() < 0.5:
        reward *= 2
    return reward


class CardReadingWrapper(gym.RewardWrapper):
    def reward(self, reward):
        return reward * len(self.unwrapped.player)


def assert_exploration_fails(env, pattern):
    with pytest.raises(ModelError, match=pattern) as error:
        explore(env, max_states=2500)
    assert "action_masks" not in str(error.value)
    assert "ignore=" not in str(error.value)


@pytest.mark.parametrize(
    ("draw_reward", "pattern"),
    [
        (lambda rng: rng.normal(), "normal.*continuous"),
        (lambda rng: rng.random(), "continuous"),
        (lambda rng: np.sin(rng.random()) > 0.5, "continuous"),
        (lambda rng: np.ones(2), "reward is a vector"),
        (lambda rng: None, "reward is None"),
        (lambda rng: 1 / 0, r"ZeroDivisionError.*action 0$"),
        (draw_st_petersburg_reward, "mean may be infinite"),
        (lambda rng: copy.deepcopy(rng).integers(2), "copy of a generator"),
        (lambda rng: stats.bernoulli.rvs(1e-9), "inside a library"),
        (lambda rng: os.urandom(1)[0] % 2, "system entropy"),
        (lambda rng: rng.permutation(20)[0], r"one step.*execution paths\. Draw only"),
    ],
)
@pytest.mark.slow
def test_error_names_cause_in_reward_function(draw_reward, pattern):
    assert_exploration_fails(make_one_step_env(draw_reward), pattern)


@pytest.mark.parametrize(
    ("make_env", "pattern"),
    [
        (lambda: gym.make("CartPole-v1"), "continuous.*discretize"),
        (lambda: gym.make("Pendulum-v1"), "continuous.*discretize"),
        (lambda: CallbackEnv(lambda env: {1, 2}, None), r"explored: the observation \{1, 2\}"),
        (make_iterator_env, "cards.*iterator"),
        (make_shuffled_deck_env, "one reset.*seed=.*everything that those seeds determine"),
        (lambda: wrappers.StickyAction(gym.make("FrozenLake-v1"), 0.25), "last_action"),
        pytest.param(
            lambda: wrappers.NormalizeReward(gym.make("FrozenLake-v1")),
            "return_rms.*next",
            marks=pytest.mark.slow,
        ),
        (
            lambda: StepCountingLakeEnv("total_steps", 1000),
            "total_steps keeps changing.*Restore it in reset",
        ),
        (lambda: CardReadingWrapper(gym.make("Blackjack-v1")), "reads the cards"),
        (make_action_log_env, r"path \(read at .*test_diagnostics.py:\d+\)\. Increase"),
        (make_unbounded_score_env, r"points\. Increase max_states[^=]*$"),
    ],
)
@pytest.mark.slow
def test_error_names_cause_in_env(make_env, pattern):
    assert_exploration_fails(make_env(), pattern)


def test_error_does_not_suggest_seed_if_seed_is_set():
    env = make_shuffled_deck_env()
    env.handle_step = lambda env, action: (1, env.np_random.permutation(20)[0], True)
    with pytest.raises(ModelError, match="execution paths") as error:
        explore(env, seed=0, max_states=2500)
    assert "seed" not in str(error.value)


def test_ignore_makes_env_explorable():
    assert solve(explore(make_action_log_env(), ignore=["path"])).start_value == 0


@pytest.mark.parametrize("name", ["total_steps", "episode_steps"])
def test_ignoring_attribute_that_affects_dynamics_raises(name):
    with pytest.raises(ModelError, match=rf"ignore=\['{name}'\] affects the dynamics"):
        explore(StepCountingLakeEnv(name, 1000), ignore=[name])


def test_ignoring_unknown_attribute_raises():
    with pytest.raises(ModelError, match="no attribute 'unknown'"):
        explore(make_action_log_env(), ignore=["path", "unknown"])
