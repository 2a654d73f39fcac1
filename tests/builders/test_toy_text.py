"""Tests of reading the transition table `P` of toy-text envs."""

import copy
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

import mdp_gym
from mdp_agents import solve


def test_modified_table_invalidates_cached_model():
    env = gym.make("CliffWalking-v1")
    assert solve(env).start_value == -13
    env.unwrapped.P[36][0][0] = (1.0, 47, -2, True)
    assert solve(env).start_value == -2


def test_terminal_states_are_entered_only_by_terminating_outcomes():
    model = mdp_gym.from_env(gym.make("FrozenLake-v1"))
    assert np.flatnonzero(model.ends).tolist() == [5, 7, 11, 12, 15]


def test_discount_overrides_default():
    assert mdp_gym.from_env(gym.make("Taxi-v4"), discount=0.5).discount == 0.5


@dataclass
class TableOnlyEnv(gym.Env):
    """An env without `step`, whose model can only come from `P`."""

    P: object
    isd = (1, 0)
    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.Discrete(1)


@pytest.mark.parametrize("container_type", [list, tuple, np.array])
def test_table_container_types(container_type):
    outcomes = [[0.8, 1, 5, True], [0.2, 0, 0, False], [1 - 0.8 - 0.2, 0, 99, False]]
    table = {0: {0: container_type(outcomes)}}
    env_without_table = TableOnlyEnv(None)
    del env_without_table.P
    wrapper_with_table = gym.Wrapper(env_without_table)
    wrapper_with_table.P = table
    for env in (TableOnlyEnv(table), gym.wrappers.TimeLimit(wrapper_with_table, 9)):
        for reward in (5, 5, 6):  # the repeated value exercises the cache
            table[0][0][0][2] = reward
            assert solve(env).start_value == pytest.approx(reward)


def test_mdp_env_table_is_read_only(tram):
    env = tram.unwrapped
    with pytest.raises(TypeError, match="read-only"):
        env.P = {}
    with pytest.raises(TypeError, match="read-only"):
        env.P[0] = {}
    with pytest.raises(TypeError, match="read-only"):
        env.P[0][0][0] = 1
    with pytest.raises(TypeError, match="read-only"):
        env.P[0][0].clear()
    table_copy = copy.deepcopy(env.P)
    table_copy[0][0].clear()
    assert table_copy != env.P
