"""Whatever the env changes is state unless it is unread, and nothing remains changed afterwards."""

import sqlite3
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest
from custom_envs import CallbackEnv
from gymnasium import wrappers

from mdp_agents import solve
from mdp_gym import ModelError, explore


def make_corridor_class():
    """Return a new env class whose optimum is -3, with class attributes that episodes change."""

    class Corridor(CallbackEnv):
        visits = []  # noqa: RUF012

        def __init__(self):
            super().__init__(None, None, observations=4)

        def reset(self, *, seed=None, options=None):
            type(self).position = 0
            return 0, {}

        def step(self, action):
            type(self).position += action
            self.visits.append(self.position)
            return self.position, -1, self.position == 3, False, {}

    return Corridor


def test_class_attributes_are_tracked_and_restored():
    env_class = make_corridor_class()
    assert solve(env_class()).start_value == -3
    assert env_class.visits == []
    assert not hasattr(env_class, "position")


def test_read_is_detected_although_env_catches_everything():
    def handle_reset(env):
        env.position = 0
        return 0

    def handle_step(env, action):
        position = 0
        with suppress(BaseException):
            position = env.position
        env.position = position + action
        return 0, -1, env.position == 3

    assert solve(CallbackEnv(handle_reset, handle_step)).start_value == -3


def test_array_that_numpy_writes_into_is_state():
    env = wrappers.FlattenObservation(make_corridor_class()())
    assert solve(wrappers.FrameStackObservation(env, 2)).start_value == -3


@pytest.mark.parametrize("make_stock", [pd.Series, np.ma.array])
def test_library_container_is_state_and_is_restored(make_stock):
    def handle_reset(env):
        env.stock[:] = [1, 2]
        env.t = 0
        return 0

    def handle_step(env, action):
        is_sold = env.stock[action] > 0
        env.stock[action] -= int(is_sold)
        env.t += 1
        return 0, float(is_sold), env.t == 4

    env = CallbackEnv(handle_reset, handle_step, stock=make_stock([7, 7]))
    assert solve(env).start_value == 3
    assert env.stock.tolist() == [7, 7]


def test_unpicklable_extension_object_is_rejected_by_name():
    with closing(sqlite3.connect(":memory:")) as connection:
        env = CallbackEnv(lambda env: 0, lambda env, action: (1, 2, True), database=connection)
        with pytest.raises(ModelError, match=r"attribute database holds a sqlite3\.Connection"):
            explore(env)
        assert solve(explore(env, ignore=["database"])).start_value == 2
