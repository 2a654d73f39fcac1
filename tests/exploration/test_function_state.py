"""Function attributes, default arguments and global iterators are tracked or rejected by name."""

import itertools
import random

import pytest
from custom_envs import make_three_step_env

from mdp_agents import solve
from mdp_gym import ModelError, explore

STEP_COUNTER = itertools.count()
COUNTERS = [itertools.count()]
get_next_id = itertools.count().__next__


def add_action(action):
    add_action.total = getattr(add_action, "total", 0) + action
    return add_action.total


def get_curriculum_reward(action):
    get_curriculum_reward.calls = getattr(get_curriculum_reward, "calls", 0) + 1
    return action * (1 + (get_curriculum_reward.calls > 10**5))


def get_positional_bonus(t, seen=set()):  # noqa: B006
    is_new = t not in seen
    seen.add(t)
    return is_new


class Bonus:
    @staticmethod
    def get_keyword_bonus(t, *, seen=set()):  # noqa: B006
        is_new = t not in seen
        seen.add(t)
        return is_new


@pytest.mark.parametrize("attributes", [{}, {"total": 7}])
def test_function_attribute_is_state_and_is_restored(monkeypatch, attributes):
    monkeypatch.setattr(add_action, "__dict__", dict(attributes))
    env = make_three_step_env(
        lambda env, action: add_action(action), lambda env: setattr(add_action, "total", 0)
    )
    assert solve(env).start_value == 1 + 2 + 3
    assert vars(add_action) == attributes


@pytest.mark.parametrize(
    ("get_reward", "name"),
    [
        (lambda env, action: get_curriculum_reward(action), "get_curriculum_reward.calls"),
        (lambda env, action: get_positional_bonus(env.t), "get_positional_bonus.seen"),
        (lambda env, action: Bonus.get_keyword_bonus(env.t), "get_keyword_bonus.seen"),
    ],
)
@pytest.mark.slow
def test_cross_episode_function_state_is_rejected_by_name(get_reward, name):
    with pytest.raises(ModelError, match=f"{name} .*keeps changing"):
        explore(make_three_step_env(get_reward))
    assert vars(get_curriculum_reward) == {}
    assert get_positional_bonus.__defaults__ == (set(),)
    assert Bonus.get_keyword_bonus.__kwdefaults__ == {"seen": set()}


@pytest.mark.parametrize(
    ("get_count", "name"),
    [
        (lambda: next(STEP_COUNTER), "STEP_COUNTER"),
        (lambda: next(COUNTERS[0]), "COUNTERS"),
        (lambda: get_next_id(), "get_next_id"),
    ],
)
def test_global_iterator_is_rejected_before_it_advances(get_count, name):
    count = get_count()
    with pytest.raises(ModelError, match=f"{name} holds an iterator"):
        explore(make_three_step_env(lambda env, action: get_count() > 10**5))
    assert get_count() == count + 1


def test_global_iterator_that_episodes_do_not_use_is_accepted():
    env = make_three_step_env(lambda env, action: next(STEP_COUNTER) if action > 1 else action)
    assert solve(env).start_value == 3


def test_stored_uniform_draw_is_rejected_by_name():
    env = make_three_step_env(
        lambda env, action: env.draws[env.t] < 0.3,
        lambda env: setattr(env, "draws", env.np_random.random(3)),
    )
    with pytest.raises(ModelError, match="draws stores a continuous random number between calls"):
        explore(env)


def test_generator_state_access_is_reported():
    env = make_three_step_env(lambda env, action: len(random.getstate()))
    with pytest.raises(ModelError, match="internal state through getstate"):
        explore(env)
