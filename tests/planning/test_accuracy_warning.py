"""Tests of the source location to which `AccuracyWarning` is attributed."""

from pathlib import Path

import gymnasium as gym
import pytest

import mdp_agents


def test_warning_is_attributed_to_caller():
    with pytest.warns(mdp_agents.AccuracyWarning, match="max_iters") as records:
        mdp_agents.value_iteration(gym.make("FrozenLake-v1"), discount=0.99, max_iters=1)
    assert [record.filename for record in records] == [__file__]


def test_directory_with_same_prefix_as_package_is_not_skipped():
    filename = str(Path(f"{Path(mdp_agents.__file__).parent}_extras", "caller.py"))
    code = compile("value_iteration(env, discount=0.99, max_iters=1)", filename, "eval")
    namespace = {"value_iteration": mdp_agents.value_iteration, "env": gym.make("FrozenLake-v1")}
    with pytest.warns(mdp_agents.AccuracyWarning) as records:
        eval(code, namespace)
    assert [record.filename for record in records] == [filename]
