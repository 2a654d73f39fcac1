"""An env has a model only if its episodes do not depend on earlier ones."""

from collections import Counter

import numpy as np
import pytest
from custom_envs import CallbackEnv

from mdp_agents import solve
from mdp_gym import ModelError, explore
from mdp_gym.exploration import reset_check


def make_curriculum_env():
    def handle_reset(env):
        env.prize = 1 + (len(env.wins) >= 100)
        return 0

    def handle_step(env, action):
        env.wins.append(action * 0)
        return 1, env.prize, True

    return CallbackEnv(handle_reset, handle_step, wins=[])


def make_count_bonus_env():
    def handle_step(env, action):
        env.visits[action] += 1
        return 0, env.visits[action] ** -0.5, False

    return CallbackEnv(lambda env: 0, handle_step, visits=Counter())


def make_rare_win_env():
    """After a rare terminal transition, the start has the same support but other probabilities."""

    def handle_reset(env):
        return int(env.np_random.random() < (0.4 if env.has_won else 0.5))

    def handle_step(env, action):
        env.has_won = env.np_random.random() < 1e-12
        return 1, 0, True

    return CallbackEnv(handle_reset, handle_step, has_won=False)


def make_episode_length_env():
    def handle_reset(env):
        observation = int(env.t >= 40)
        env.t = 0
        return observation

    def handle_step(env, action):
        env.t += 1
        return 0, -1, action == 0 or env.t == 40

    return CallbackEnv(handle_reset, handle_step, t=0)


def make_unrestored_coin_env():
    def handle_reset(env):
        env.position = 0
        return 0

    def handle_step(env, action):
        env.position += action
        reward = env.coins[env.position]
        env.coins[env.position] = 0
        return env.position, reward, env.position == 4

    return CallbackEnv(handle_reset, handle_step, observations=5, coins=np.eye(5)[3].copy())


@pytest.mark.parametrize(
    ("make_env", "name"),
    [
        (make_curriculum_env, "wins"),
        (make_count_bonus_env, "visits"),
        (make_rare_win_env, "has_won"),
        (make_episode_length_env, "t"),
        (make_unrestored_coin_env, "coins"),
    ],
)
@pytest.mark.slow
def test_dependence_on_earlier_episode_is_rejected(make_env, name):
    with pytest.raises(ModelError, match=f"attribute {name} .*one episode to the next") as error:
        explore(make_env())
    assert "ignore" not in str(error.value).partition("keeps changing")[2]


def test_stale_value_that_step_overwrites_is_accepted():
    def handle_reset(env):
        env.t = 0
        return 0

    def handle_step(env, action):
        reward = float(env.t > 0 and action != env.previous_action)
        env.previous_action = action
        env.t += 1
        return action, reward, env.t == 4

    assert solve(CallbackEnv(handle_reset, handle_step, previous_action=0)).start_value == 3


@pytest.mark.parametrize("calls_per_unit", [1, 5000])
def test_shuffle_in_place_is_accepted(calls_per_unit, monkeypatch):
    def handle_reset(env):
        env.np_random.shuffle(env.deck)
        return 0

    monkeypatch.setattr(reset_check, "_MIN_CALLS_PER_UNIT", calls_per_unit)
    env = CallbackEnv(handle_reset, lambda env, action: (1, env.deck[0], True), deck=[0, 1, 2, 3])
    assert solve(env).start_value == pytest.approx(1.5)
