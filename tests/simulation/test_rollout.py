"""Single episodes through `env.step`."""

import gymnasium as gym
import pytest

from mdp_agents import always_stay, random_policy, rollout, solve


def test_seed_determines_episode(tram):
    policy = random_policy(tram)

    def run_episodes():
        return [tuple(rollout(tram, policy, seed=seed).steps) for seed in range(10)]

    episodes = run_episodes()
    assert run_episodes() == episodes
    assert len(set(episodes)) > 3


def test_start_is_state_label(tram):
    assert rollout(tram, solve(tram).policy).start == 1


@pytest.mark.parametrize("policy", [always_stay, lambda observation: 1], ids=["table", "function"])
def test_max_steps_truncates_episode(policy):
    episode = rollout(gym.make("DiceGame-v0", end_prob=0), policy, max_steps=50)
    assert len(episode.steps) == 50
    assert episode.truncated
    assert not episode.terminated
