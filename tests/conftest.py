"""Fixtures that all tests share."""

import gymnasium as gym
import matplotlib
import pytest

import mdp_agents
from mdp_agents.engine.jit.kernel import compile_eagerly

matplotlib.use("agg")


@pytest.fixture(autouse=True, scope="session")
def eager_compilation():
    """Make tests independent of their order. tests/engine/jit covers interpreted kernels."""
    with compile_eagerly():
        yield


@pytest.fixture
def tram():
    return gym.make("FlakyTram-v0")


@pytest.fixture
def dice():
    return gym.make("DiceGame-v0")


@pytest.fixture(params=["solve", "value_iteration", "policy_iteration"])
def planner(request):
    return getattr(mdp_agents, request.param)
