"""A search that needs too many env calls is rejected after a small part of them."""

import pytest
from custom_envs import CallbackEnv

from mdp_agents import solve
from mdp_gym import ModelError, explore
from mdp_gym.exploration import work_limit


def make_env(count_paths):
    """Return an env with 500 start states, where a step from `state` has `count_paths(state)`."""

    def handle_reset(env):
        env.state = int(env.np_random.integers(500))
        return env.state

    def handle_step(env, action):
        return 0, float(env.np_random.integers(count_paths(env.state)) == 0), True

    return CallbackEnv(handle_reset, handle_step, observations=500, actions=1)


@pytest.fixture(autouse=True)
def shorten_windows(monkeypatch):
    monkeypatch.setattr(work_limit, "_WINDOW_CALLS", 100)


def test_many_expensive_states_are_rejected():
    with pytest.raises(ModelError, match=r"about 400 execution paths.*2e\+05 calls"):
        explore(make_env(lambda state: 400), max_states=1000)


def test_one_expensive_state_is_accepted():
    env = make_env(lambda state: 1 if state else 400)
    expected = (499 + 1 / 400) / 500
    assert solve(explore(env, max_states=1000)).start_value == pytest.approx(expected)
