"""Tests of the wrappers for Gymnasium's private attributes."""

import gymnasium as gym
import numpy as np
import pytest

from mdp_gym.private_api import gymnasium_internals
from mdp_gym.private_api.version_checks import UnsupportedVersionError


def test_installed_version_is_supported():
    gymnasium_internals.check_gymnasium_support()


@pytest.mark.parametrize("make_owner", [gym.Env, lambda: gym.spaces.Discrete(2)])
def test_rng_attribute_backs_np_random(make_owner):
    owner = make_owner()
    rng = np.random.default_rng(0)
    setattr(owner, gymnasium_internals.RNG_ATTRIBUTE, rng)
    assert owner.np_random is rng


def test_existing_rng_is_none_until_first_use():
    env = gym.Env()
    assert gymnasium_internals.get_existing_rng(env) is None
    rng = env.np_random
    assert gymnasium_internals.get_existing_rng(env) is rng


def test_seeding_assigns_only_seeding_attributes():
    env = gym.Env()
    env.reset(seed=0)
    assert vars(env).keys() == gymnasium_internals.SEEDING_ATTRIBUTES


def test_max_episode_steps_does_not_need_spec():
    assert gymnasium_internals.get_max_episode_steps(gym.wrappers.TimeLimit(gym.Env(), 7)) == 7


def test_time_limit_replacement_intercepts_step_counter():
    class FixedCounter(gymnasium_internals.TimeLimitReplacement):
        def get_elapsed_steps(self):
            return 42

    wrapper = gym.wrappers.TimeLimit(gym.Env(), 7)
    wrapper.__class__ = FixedCounter
    assert wrapper._elapsed_steps == 42
    assert gymnasium_internals.get_max_episode_steps(wrapper) == 7


def test_missing_step_limit_raises_unsupported_version():
    wrapper = gym.wrappers.TimeLimit(gym.Env(), 7)
    del wrapper._max_episode_steps
    with pytest.raises(UnsupportedVersionError, match=r"_max_episode_steps.*Install Gymnasium"):
        gymnasium_internals.get_max_episode_steps(wrapper)


def test_missing_rng_attribute_raises_unsupported_version(monkeypatch):
    monkeypatch.delattr(gym.Env, "_np_random")
    with pytest.raises(UnsupportedVersionError, match="'_np_random'"):
        gymnasium_internals.check_gymnasium_support()
