"""The `VectorRecordRegret` wrapper, against `RecordRegret` on each sub-environment."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from custom_envs import TaxiActionMasker, TMazeEnv
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import mdp_gym
from mdp_agents import RecordRegret, VectorRecordRegret

ENV_COUNT = 3


def get_step_values(info, key):
    """Return `info[key]` for each sub-environment, with NaN where it is absent."""
    values = np.full(ENV_COUNT, np.nan)
    for source in (info, info.get("final_info", {})):
        if key in source:
            np.putmask(values, source[f"_{key}"], source[key])
    return values


def assert_matches_single_wrapper(envs, factories, mode, **options):
    expected_envs = SyncVectorEnv(
        [lambda make=make: RecordRegret(make(), **options) for make in factories],
        autoreset_mode=mode,
    )
    envs.reset(seed=0)
    expected_envs.reset(seed=0)
    envs.action_space.seed(0)
    for step in range(80):
        actions = envs.action_space.sample()
        _, _, terminated, truncated, info = envs.step(actions)
        expected_info = expected_envs.step(actions)[-1]
        for key in ("regret", "episode_regret"):
            expected = get_step_values(expected_info, key)
            assert get_step_values(info, key) == pytest.approx(expected, nan_ok=True)
        reset_mask = (terminated | truncated) & (mode is AutoresetMode.DISABLED)
        reset_mask[0] |= step == 40 and not (terminated | truncated)[0]
        if reset_mask.any():
            envs.reset(options={"reset_mask": reset_mask.copy()})
            expected_envs.reset(options={"reset_mask": reset_mask.copy()})


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    ("env_id", "env_options", "options"),
    [
        ("DiceGame-v0", {}, {}),
        ("FlakyTram-v0", {"max_episode_steps": 4}, {"discount": 0.9}),
        ("mdp_gym/Gambler-v0", {"goal": 6}, {}),  # It has unavailable actions.
        ("mdp_gym/RiverSwim-v0", {}, {"average": True}),
    ],
)
def test_native_env_matches_single_wrapper(mode, env_id, env_options, options):
    envs = gym.make_vec(env_id, ENV_COUNT, autoreset_mode=mode, **env_options)
    factories = [partial(gym.make, env_id, **env_options)] * ENV_COUNT
    assert_matches_single_wrapper(VectorRecordRegret(envs, **options), factories, mode, **options)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "factories",
    [
        [partial(gym.make, "DiceGame-v0", quit_reward=reward) for reward in (1, 10, 20)],
        [TMazeEnv] * ENV_COUNT,
    ],
    ids=["different_envs", "hidden_state"],
)
@pytest.mark.slow
def test_sync_env_matches_single_wrapper(mode, factories):
    envs = gym.wrappers.vector.RecordEpisodeStatistics(
        SyncVectorEnv(factories, autoreset_mode=mode)
    )
    assert_matches_single_wrapper(VectorRecordRegret(envs), factories, mode)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Blackjack-v1"])
def test_async_env_matches_single_wrapper(env_id):
    with closing(VectorRecordRegret(gym.make_vec(env_id, ENV_COUNT, "async"))) as envs:
        factories = [partial(gym.make, env_id)] * ENV_COUNT
        assert_matches_single_wrapper(envs, factories, AutoresetMode.NEXT_STEP)


@pytest.mark.slow
def test_episode_continues_after_masked_action():
    def make_env():
        return TaxiActionMasker(gym.make("Taxi-v4", max_episode_steps=6))

    factories = [make_env] * ENV_COUNT
    envs = VectorRecordRegret(SyncVectorEnv(factories), single_env=make_env())
    assert_matches_single_wrapper(envs, factories, AutoresetMode.NEXT_STEP)


def test_unknown_vector_wrapper_requires_single_env():
    envs = gym.wrappers.vector.TransformReward(gym.make_vec("DiceGame-v0", 2), lambda r: 3 * r)
    with pytest.raises(mdp_gym.ModelError, match="TransformReward may change"):
        VectorRecordRegret(envs)
    single_env = gym.make("DiceGame-v0", quit_reward=30, stay_reward=12)
    recorded = VectorRecordRegret(envs, single_env=single_env)
    with pytest.raises(gym.error.ResetNeeded):
        recorded.step([0, 1])
    recorded.reset(seed=0)
    assert recorded.step([0, 1])[-1]["regret"] == pytest.approx([6, 0])
