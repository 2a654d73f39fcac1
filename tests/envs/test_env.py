"""Tests of `MDPEnv`."""

import copy
import pickle
import warnings
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from examples import build_branching_model, build_dense_model
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from scipy.stats import chisquare

import mdp_agents
import mdp_gym
from mdp_gym import MDPEnv, ModelError

ENV_IDS = ["FlakyTram-v0", "DiceGame-v0"]


def copy_by_pickle(env):
    return pickle.loads(pickle.dumps(env))


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_env_passes_gymnasium_checker_without_warnings(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(env_id)
        check_env(env.unwrapped)
    assert gym.make(EnvSpec.from_json(env.spec.to_json())).spec == env.spec


@pytest.mark.parametrize(
    ("model", "state", "action"),
    [
        (mdp_gym.FlakyTramMDP().model, 2, 1),
        (build_branching_model(), "a", 0),
        (build_dense_model(), 5, 0),
    ],
)
def test_step_samples_model_distribution(model, state, action):
    sample_count = 30_000
    env = MDPEnv(model)
    env.reset(seed=0)
    counts = Counter()
    for _ in range(sample_count):
        env.reset(options={"state": state})
        next_observation, reward, terminated, _, _ = env.step(action)
        counts[next_observation, reward, terminated] += 1
    outcomes = model.outcomes(model.observation_of(state), action)
    observed_counts = [
        counts[outcome.next_observation, outcome.reward, outcome.terminated] for outcome in outcomes
    ]
    expected_counts = [sample_count * outcome.prob for outcome in outcomes]
    assert chisquare(observed_counts, expected_counts).pvalue > 1e-3


@pytest.mark.parametrize("env_id", ENV_IDS)
@pytest.mark.parametrize("copy_env", [copy.deepcopy, copy_by_pickle])
def test_copy_made_during_episode_has_same_trajectory(env_id, copy_env):
    env = gym.make(env_id, render_mode="rgb_array")
    env.reset(seed=0)
    _, _, terminated, _, _ = env.step(1)
    assert not terminated
    env.render()
    env_copy = copy_env(env)
    while not terminated:
        observation, reward, terminated, _, _ = env.step(1)
        assert env_copy.step(1)[:3] == (observation, reward, terminated)


def test_cache_attributes_are_those_that_copying_resets():
    env = MDPEnv(build_branching_model())
    env.reset(seed=0)
    env_copy = copy.copy(env)
    reset_names = [name for name, value in vars(env).items() if vars(env_copy)[name] is not value]
    assert reset_names == list(MDPEnv.CACHE_ATTRIBUTES)


@pytest.mark.parametrize("action", [2, -1, 0.0, "walk", None, [0]])
def test_invalid_action_raises_and_preserves_state(tram, action):
    tram.reset(seed=0)
    tram.step(0)
    tram.reset()
    with pytest.raises(ModelError, match="from 0 to 1"):
        tram.step(action)
    assert tram.step(np.array(0))[0] == 1


def test_step_outside_episode_requires_reset(dice):
    with pytest.raises(gym.error.ResetNeeded, match="reset"):
        dice.step(0)
    dice.reset()
    dice.step(0)
    with pytest.raises(gym.error.ResetNeeded, match="reset"):
        dice.step(0)


def test_unavailable_action_is_masked_and_raises():
    env = MDPEnv(build_branching_model())
    observation, info = env.reset(options={"state": "b"})
    assert observation == 1
    assert info["state"] == "b"
    assert info["action_mask"].dtype == np.int8
    assert env.action_masks().tolist() == info["action_mask"].tolist() == [0, 1, 1]
    with pytest.raises(ModelError, match=r"'left'\) is not available in state 'b'"):
        env.step(0)


def test_reset_rejects_unknown_state():
    with pytest.raises(ModelError, match="no state 'c'"):
        MDPEnv(build_branching_model()).reset(options={"state": "c"})


def test_invalid_action_reward_applies_to_evaluation_but_not_planning():
    env = MDPEnv(build_branching_model(), invalid_action_reward=100)
    env.reset(options={"state": "b"})
    assert env.step(0)[:3] == (1, 100, True)
    assert mdp_agents.solve(env).policy(1) == 2

    always_left = [0, 0, 0]
    evaluation = mdp_agents.policy_evaluation(env, always_left)
    assert evaluation.values[:2] == pytest.approx([67, 100])
    estimate = mdp_agents.monte_carlo_evaluation(env, always_left, 5000, seed=0)
    assert abs(estimate.mean - evaluation.start_value) < 4 * estimate.standard_error
    with pytest.raises(ModelError, match="not available in state 'b'"):
        mdp_agents.policy_evaluation(build_branching_model(), always_left)


def test_toy_text_table_defines_equivalent_env(tram):
    toy_text_env = gym.Env()
    for name in ("P", "initial_state_distrib", "observation_space", "action_space"):
        setattr(toy_text_env, name, getattr(tram.unwrapped, name))
    assert toy_text_env.P[4][1] == [(0.6, 9, -2, True), (0.4, 4, -2, False)]
    assert toy_text_env.P[9][0] == [(1, 9, 0, True)]
    assert mdp_agents.solve(toy_text_env).start_value == pytest.approx(-22 / 3)
