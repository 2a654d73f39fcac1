"""Estimation of a model from logged transitions."""

from collections import namedtuple
from dataclasses import make_dataclass

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import mdp_gym
from mdp_agents import monte_carlo_evaluation, rollout, score, solve

TRANSITIONS = [("a", "go", 1, "b", False)] * 3 + [("a", "go", 5, "a", True)]
COLUMNS = ["state", "action", "reward", "next_state", "terminated"]
Reordered = namedtuple("Reordered", "obs action next_obs reward done")
Episodes = make_dataclass(
    "Episodes",
    [
        "observations",
        "actions",
        "rewards",
        "next_observations",
        "terminated",
        "truncated",
        "action_probs",
        "episode_ids",
    ],
)


class MatchingEnv(gym.Env):
    """Shows one of `observations` and pays 1 for the action with the same index."""

    def __init__(self, observation_space, observations, action_space, actions):
        self.observation_space = observation_space
        self.action_space = action_space
        self.observations = observations
        self.actions = actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.index = int(self.np_random.integers(2))
        return self.observations[self.index], {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float(np.array_equal(action, self.actions[self.index]))
        return self.observations[self.index], reward, True, False, {}


def collect_rows(env, select_action, episode_count):
    rows = []
    for seed in range(episode_count):
        observation, _ = env.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            action = select_action(observation)
            next_observation, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, reward, next_observation, terminated))
            observation = next_observation
    return rows


def collect_random_rows(env, actions, episode_count=30):
    rng = np.random.default_rng(0)
    return collect_rows(env, lambda _: actions[rng.integers(len(actions))], episode_count)


def test_state_without_outgoing_transition_requires_unseen_value():
    with pytest.raises(mdp_gym.ModelError, match=r"'b'.*unseen_value"):
        mdp_gym.from_experience(TRANSITIONS, start="a")


def test_unseen_value_is_value_of_state_without_outgoing_transition():
    model = mdp_gym.from_experience(iter(TRANSITIONS), start="a", discount=0.5, unseen_value=8)
    solution = solve(model)
    assert solution.value_of("a") == 0.75 * (1 + 0.5 * 8) + 0.25 * 5
    assert solution.value_of("b") == 8


def test_row_with_fields_in_wrong_order_raises():
    with pytest.raises(mdp_gym.ModelError, match="row 0"):
        mdp_gym.from_experience([("a", "go", "b", 1, False)], start="a")


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame[COLUMNS[::-1]],
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_records(index=False),
        lambda frame: [Reordered(s, a, n, r, d) for s, a, r, n, d in frame.itertuples(index=False)],
        lambda frame: Episodes(
            *(frame[name].to_numpy() for name in COLUMNS), [False] * 2, [0.3, 0.7], [4, 4]
        ),
    ],
)
def test_named_fields_are_read_by_name(convert):
    frame = pd.DataFrame([(0, 0, 2, 1, False), (1, 0, 0, 0, False)], columns=COLUMNS)
    model = mdp_gym.from_experience(convert(frame), discount=0.5)
    assert solve(model).start_value == pytest.approx(8 / 3)


def test_unread_column_of_amounts_raises():
    frame = pd.DataFrame(TRANSITIONS, columns=COLUMNS).assign(fuel=[1.5, 1.5, 1.5, 4])
    options = {"start": "a", "unseen_value": 0}
    with pytest.raises(mdp_gym.ModelError, match="fuel"):
        mdp_gym.from_experience(frame, **options)
    model = mdp_gym.from_experience(frame, measures=["fuel"], **options)
    assert model.measures["fuel"].tolist() == [1.5, 4, 0]
    model = mdp_gym.from_experience(frame, columns={"reward": "fuel"}, ignore=["reward"], **options)
    assert model.reward.tolist() == [1.5, 4, 0]


INTEGER_ENVS = [
    MatchingEnv(spaces.Discrete(9), [7, 3], spaces.Discrete(5), [2, 4]),
    MatchingEnv(spaces.Discrete(9, start=-4), [1, -2], spaces.Discrete(3, start=-1), [1, -1]),
    MatchingEnv(spaces.Discrete(9), [7, 3], spaces.Discrete(3, start=5), [7, 6]),
]
ARRAY_ENVS = [
    MatchingEnv(
        spaces.Box(0, 1, (2,)),
        np.array([[0.1, 1], [0.3, 0]], "f4"),
        spaces.MultiDiscrete([2, 3]),
        np.array([[1, 2], [0, 1]]),
    ),
    MatchingEnv(
        spaces.Tuple([spaces.Discrete(3)] * 2), [(2, 1), (0, 0)], spaces.Discrete(2), [1, 0]
    ),
]


@pytest.mark.parametrize(
    ("env", "passes_env"),
    [*((env, False) for env in INTEGER_ENVS), *((env, True) for env in INTEGER_ENVS + ARRAY_ENVS)],
)
@pytest.mark.slow
def test_planned_policy_takes_and_returns_logged_values(env, passes_env):
    frame = pd.DataFrame(collect_random_rows(env, env.actions), columns=COLUMNS)
    model = mdp_gym.from_experience(frame, env=env if passes_env else None)
    policy = solve(model).policy
    assert {row[2] for row in collect_rows(env, policy, 10)} == {1}
    assert score(env, policy).value == 1
    for problem in (env, model):
        assert {rollout(problem, policy, seed=seed).utility for seed in range(8)} == {1}
    assert score(model, solve(env).policy).value == pytest.approx(1)
    assert score(model, lambda observation: policy(observation)).value == pytest.approx(1)
    assert (
        monte_carlo_evaluation(model, lambda observation: policy(observation), 20, seed=0).mean == 1
    )
    assert solve(model).value_of(env.observations[0]) == 1


def test_large_identifiers_get_no_placeholders():
    rows = [(10**12, 10**9, 1, 5, False), (5, 3, 0, 5, True), (5, 10**9, 2, 5, True)]
    model = mdp_gym.from_experience(rows, start=10**12)
    assert (model.states, model.actions) == ((5, 10**12), (3, 10**9))
    policy = solve(model).policy
    assert policy(5) == 10**9
    assert rollout(model, policy).utility == 3


def test_unlogged_observation_raises(tmp_path):
    mdp_gym.save(mdp_gym.from_experience([(3, 1, 1, 3, True)]), tmp_path / "model.npz")
    solution = solve(mdp_gym.load(tmp_path / "model.npz"))
    assert solution.policy(3) == 1
    assert solution.to_frame().state.tolist() == [3]
    for query in (solution.policy, solution.value_of):
        with pytest.raises(ValueError, match="does not occur"):
            query(2)


def test_ambiguous_logged_actions_require_env():
    rows = [(0, stake, 1, 1.0, reward) for stake, reward in [(1, 0), (2, 1), (3, 10)]]
    env = mdp_gym.MDPEnv(mdp_gym.from_transitions(rows, start=0, ends=[1]))
    logged = collect_random_rows(env, [1, 2])
    solution = solve(mdp_gym.from_experience(logged))
    with pytest.raises(ValueError, match="env="):
        score(env, solution.policy)
    model = mdp_gym.from_experience(logged, env=env)
    assert model.actions == (1, 2, 3)
    assert score(env, solve(model).policy).value == 10


def test_policy_may_take_unlogged_action_in_unreachable_state():
    rows = [(0, 0, 5, 2, True), (0, 1, 0, 1, False), (1, 1, 0, 2, True)]
    model = mdp_gym.from_experience(rows)
    assert score(model, lambda observation: 0).value == 5
    with pytest.raises(ValueError, match="reaches state 1"):
        score(model, [1, 0, 0])


def test_start_is_counted_from_episodes_that_the_time_limit_truncates():
    env = gym.make("Taxi-v4", max_episode_steps=3)
    rows = collect_random_rows(env, range(6), 20)
    model = mdp_gym.from_experience(rows, env=env, unseen_value=0)
    assert model.start == pytest.approx(
        np.bincount([row[0] for row in rows[::3]], minlength=500) / 20
    )
    with pytest.raises(mdp_gym.ModelError, match="start="):
        mdp_gym.from_experience(rows[::-1], env=env, unseen_value=0)


def test_interleaved_episodes_are_separated_by_id():
    rows = [("a", "x", 0, "c", False), ("b", "x", 0, "c", False), *[("c", "x", 1, None, True)] * 2]
    frame = pd.DataFrame(rows, columns=COLUMNS).assign(episode=[0, 1, 0, 1])
    model = mdp_gym.from_experience(frame)
    assert dict(zip(model.states, model.start, strict=True)) == {
        "a": 0.5,
        "b": 0.5,
        "c": 0,
        None: 0,
    }


@pytest.mark.parametrize(
    "row", [(10, 0, 0, 1, True), (0, "walk", 0, 1, True), (0.5, 0, 0, 1, True)]
)
def test_value_outside_the_spaces_raises(tram, row):
    with pytest.raises(mdp_gym.ModelError, match=r"row 0: .* is not in the env's"):
        mdp_gym.from_experience([row], env=tram)
