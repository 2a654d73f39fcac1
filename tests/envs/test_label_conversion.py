"""Gymnasium's array conversion wrappers keep `info["state"]` intact."""

import gymnasium as gym
import numpy as np
import pytest

import mdp_gym


def test_single_env_keeps_text_label():
    env = gym.wrappers.ArrayConversion(mdp_gym.DiceGameEnv(), env_xp=np, target_xp=np)
    assert env.reset(seed=0)[1]["state"] == "in"
    assert env.step(np.asarray(0))[4]["state"] == "end"


@pytest.mark.parametrize("vectorization_mode", [None, "sync"])
def test_vector_env_keeps_text_labels(vectorization_mode):
    envs = gym.make_vec("DiceGame-v0", 2, vectorization_mode, end_prob=0)
    envs = gym.wrappers.vector.ArrayConversion(envs, env_xp=np, target_xp=np)
    envs.reset(seed=0)
    assert envs.step(np.array([0, 1]))[4]["state"].tolist() == ["end", "in"]
