"""Tests of the classification of wrappers."""

import gymnasium as gym
from gymnasium import wrappers

from mdp_agents import RecordRegret
from mdp_gym.envs.wrapper_inspection import (
    bypass,
    get_time_limit,
    is_monitoring_wrapper,
    preserves_dynamics,
    preserves_step_count,
    register_monitoring_wrapper,
)


@register_monitoring_wrapper
class StepLogger(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)


class RewardChangingLogger(StepLogger):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, 2 * reward, terminated, truncated, info


def test_bypassed_wrapper_forwards_calls_and_preserves_dynamics(tram):
    wrapper = wrappers.TransformReward(tram, abs)
    assert not preserves_dynamics(wrapper)
    bypass(wrapper)
    assert preserves_dynamics(wrapper)
    assert wrapper.reset(options={"state": 3})[0] == 2
    assert wrapper.step(0)[:2] == (3, -1)


def test_registration_does_not_extend_to_overriding_subclass(tram):
    assert is_monitoring_wrapper(StepLogger(tram))
    assert not is_monitoring_wrapper(RewardChangingLogger(tram))
    assert not preserves_dynamics(RewardChangingLogger(tram))


def test_record_regret_is_monitoring_wrapper(tram):
    assert is_monitoring_wrapper(RecordRegret(tram))


def test_transform_wrapper_preserves_step_count(tram):
    assert preserves_step_count(wrappers.TransformReward(tram, abs))
    assert not preserves_step_count(RewardChangingLogger(tram))


def test_time_limit_is_minimum_over_wrappers(tram):
    assert get_time_limit(tram) is None
    assert get_time_limit(wrappers.TimeLimit(wrappers.TimeLimit(tram, 3), 7)) == 3
