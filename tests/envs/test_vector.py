"""Tests that `MDPVectorEnv` is equivalent to a `SyncVectorEnv` of `MDPEnv`s."""

import multiprocessing

import gymnasium as gym
import numpy as np
import pytest
from examples import build_branching_model, build_dense_model
from families import make_garnet
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector

import mdp_agents
import mdp_gym
from mdp_gym import MDPEnv, MDPVectorEnv, ModelError

NUM_ENVS = 5


def make_sync_vector_env(model, time_limit, autoreset_mode=AutoresetMode.NEXT_STEP, **env_options):
    def make_env():
        env = MDPEnv(model, **env_options)
        return gym.wrappers.TimeLimit(env, time_limit) if time_limit else env

    return SyncVectorEnv([make_env] * NUM_ENVS, autoreset_mode=autoreset_mode)


def assert_equal_trajectories(actual_envs, expected_envs, step_count, *, seed=None, options=()):
    # Each call gets its own dict, because SyncVectorEnv removes "reset_mask" from it.
    assert data_equivalence(
        actual_envs.reset(seed=seed, options=dict(options)),
        expected_envs.reset(seed=seed, options=dict(options)),
        exact=True,
    )
    num_actions = actual_envs.single_action_space.n
    for actions in np.random.default_rng(0).integers(num_actions, size=(step_count, NUM_ENVS)):
        expected = expected_envs.step(actions)
        assert data_equivalence(actual_envs.step(actions), expected, exact=True)
        is_done = expected[2] | expected[3]
        if expected_envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED and is_done.any():
            assert data_equivalence(
                actual_envs.reset(options={"reset_mask": is_done}),
                expected_envs.reset(options={"reset_mask": is_done}),
                exact=True,
            )


@pytest.mark.parametrize("autoreset_mode", AutoresetMode)
def test_streams_continue_across_buffer_refills(autoreset_mode):
    model = mdp_gym.FlakyTramMDP().model
    envs = MDPVectorEnv(model, NUM_ENVS, autoreset_mode=autoreset_mode)
    assert_equal_trajectories(envs, make_sync_vector_env(model, None, autoreset_mode), 1100, seed=3)


def test_disabled_autoreset_requires_reset():
    envs = gym.make_vec("DiceGame-v0", 2, autoreset_mode="Disabled")
    envs.reset(seed=0)
    envs.step([0, 0])
    with pytest.raises(gym.error.ResetNeeded, match=r"sub-environment 0.*reset_mask"):
        envs.step([0, 0])
    with pytest.raises(ModelError, match=r"autoreset_mode must be.*'never'"):
        gym.make_vec("DiceGame-v0", 2, autoreset_mode="never")


@pytest.mark.parametrize("autoreset_mode", AutoresetMode)
@pytest.mark.parametrize("time_limit", [None, 1, 3])
@pytest.mark.parametrize(
    "model",
    [
        build_branching_model(),
        build_dense_model(),
        mdp_gym.DiceGameMDP().model.with_measures(rolls=lambda state, action, _: action == "stay"),
        mdp_gym.FlakyTramMDP(1).model,
        mdp_gym.from_env(gym.make("Taxi-v4")),
    ],
)
def test_trajectories_equal_those_of_sync_vector_env(model, time_limit, autoreset_mode):
    options = {"autoreset_mode": autoreset_mode, "invalid_action_reward": -7}
    envs = MDPVectorEnv(model, NUM_ENVS, max_episode_steps=time_limit, **options)
    sync_envs = make_sync_vector_env(model, time_limit, **options)
    step_count = 30
    assert_equal_trajectories(envs, sync_envs, step_count, seed=3)
    assert_equal_trajectories(envs, sync_envs, 20)
    assert_equal_trajectories(envs, sync_envs, 20, seed=[9, None, 9, 2, None])
    reset_mask = np.arange(NUM_ENVS) % 2 == 0
    assert_equal_trajectories(envs, sync_envs, 20, options={"reset_mask": reset_mask})
    assert_equal_trajectories(envs, sync_envs, 20, options={"state": model.states[-1]})


@pytest.mark.parametrize("env_id", ["FlakyTram-v0", "DiceGame-v0"])
def test_make_vec_supports_vector_wrappers(env_id):
    def make_wrapped_envs(vectorization_mode):
        envs = gym.make_vec(env_id, NUM_ENVS, vectorization_mode, max_episode_steps=4, discount=0.9)
        return vector.DictInfoToList(vector.NormalizeReward(vector.FlattenObservation(envs)))

    envs = make_wrapped_envs(None)
    assert isinstance(envs.unwrapped, MDPVectorEnv)
    assert_equal_trajectories(envs, make_wrapped_envs("sync"), 50, seed=0)


def test_record_episode_statistics_reports_returns():
    envs = vector.RecordEpisodeStatistics(gym.make_vec("FlakyTram-v0", 3))
    envs.reset(seed=0)
    for _ in range(19):
        envs.step([0, 0, 0])
    assert list(envs.return_queue) == [-9] * 6


def test_render_returns_frame_for_each_sub_environment():
    envs = gym.make_vec("DiceGame-v0", 2, end_prob=0, render_mode="ansi")
    envs.reset()
    envs.step([0, 1])
    assert [frame.splitlines()[0] for frame in envs.render()] == ["in [end]", "[in] end"]


@pytest.mark.parametrize(
    ("actions", "expected_message"),
    [
        ([1, 3], "sub-environment 1"),
        ([-1, 1], "sub-environment 0"),
        ([1, 2], "not available"),
        ([1], "2 integers"),
    ],
)
def test_invalid_actions_raise(actions, expected_message):
    envs = MDPVectorEnv(build_branching_model(), 2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(actions)
    envs.reset(options={"state": "a"})
    with pytest.raises(ModelError, match=expected_message):
        envs.step(actions)


@pytest.mark.parametrize("start_method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_async_workers_run_after_multithreaded_solve(start_method):
    if start_method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"the platform does not support {start_method}")
    mdp_agents.solve(make_garnet(11_000, 0.9).build_model())
    async_envs = gym.make_vec("FlakyTram-v0", NUM_ENVS, "async", {"context": start_method})
    try:
        assert_equal_trajectories(gym.make_vec("FlakyTram-v0", NUM_ENVS), async_envs, 20, seed=0)
    finally:
        async_envs.close()


@pytest.mark.parametrize("labels", [(0, 0.5, "end"), (1, 2.5, 3), (True, 2, None), (1, 2**70, 3)])
def test_batching_preserves_labels_of_mixed_type(labels):
    start, intermediate, terminal = labels
    rows = [
        (start, 0, intermediate, 0.5, 0),
        (start, 0, terminal, 0.5, 0),
        (intermediate, 0, terminal, 1, 0),
    ]
    model = mdp_gym.from_transitions(rows, start=start, ends=[terminal])
    for envs in (SyncVectorEnv([lambda: MDPEnv(model)] * 4), MDPVectorEnv(model, 4)):
        envs.reset(seed=0)
        for _ in range(9):
            observations, *_, info = envs.step([0] * 4)
            expected_labels = [str(model.states[observation]) for observation in observations]
            assert list(map(str, info["state"])) == expected_labels


def test_options_apply_to_copy_of_template_env():
    env = mdp_gym.FlakyTramEnv()
    envs = MDPVectorEnv(env, 2, render_mode="ansi", invalid_action_reward=-3)
    assert envs.invalid_action_reward == -3
    assert env.render_mode is None
    envs.reset(seed=0)
    envs.step([0, 1])
    captions = [frame.splitlines()[1] for frame in envs.render()]
    assert captions == ["action 'walk', reward -1", "action 'tram', reward -2"]


def test_human_mode_renders_after_each_reset_and_step(monkeypatch):
    rendered_states = []
    monkeypatch.setattr(MDPEnv, "render", lambda env: rendered_states.append(env.observation))
    envs = MDPVectorEnv(mdp_gym.FlakyTramEnv(), 2, render_mode="human")
    envs.reset(seed=0)
    envs.step([0, 0])
    assert rendered_states == [0, 0, 1, 1]
