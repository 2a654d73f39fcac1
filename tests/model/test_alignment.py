"""Permuting a labelled argument never changes an answer, and unmatched labels are errors."""

from collections import namedtuple
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mdp_agents
import mdp_gym
from mdp_agents import score, solve
from mdp_gym import ModelError

STATE_LABELS = {
    "text": ["well", "sick", "worse", "dead"],
    "shifted": [1, 2, 3, 4],
    "permuted": [2, 0, 3, 1],
    "tuples": [(0, 0), (1, 0), (0, 1), (1, 1)],
}
ACTION_LABELS = {
    "text": ["wait", "treat", "cure"],
    "shifted": [1, 2, 3],
    "permuted": [1, 2, 0],
    "tuples": ["up", "down", "left"],
}


class Case:
    """A random problem as arrays, and shuffled labelled forms of any array over its axes."""

    def __init__(self, kind, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.states = STATE_LABELS[kind]
        self.actions = ACTION_LABELS[kind]
        self.transitions = rng.dirichlet(np.ones(4), (3, 4))
        self.table = rng.normal(size=(4, 3)) * 10.0 ** rng.integers(-6, 6)
        self.values = rng.normal(size=4)
        self.start = rng.dirichlet(np.ones(4))
        self.options = {"action_axis": 0, "states": self.states, "actions": self.actions}
        self.model = mdp_gym.from_matrices(
            self.transitions, self.table, start=self.start, ends=self.states[3:], **self.options
        )

    def make_series(self, values, labels=None):
        series = pd.Series(list(values), pd.Index(labels or self.states))
        return series.iloc[self.rng.permutation(len(series))]

    def make_frame(self, values, columns):
        frame = pd.DataFrame(values, pd.Index(self.states), pd.Index(columns))
        return frame.iloc[self.rng.permutation(4), self.rng.permutation(len(columns))]

    def list_vector_forms(self, values):
        return [self.make_series(values), self.make_series(values).to_dict()]

    def list_table_forms(self, values):
        frame = self.make_frame(values, self.actions)
        pairs = {(s, a): cell for a, column in frame.items() for s, cell in column.items()}
        rows = [self.make_series(row, self.actions) for row in values]
        return [
            frame,
            frame.to_dict("index"),
            pairs,
            pd.Series(pairs),
            pd.Series(pairs).rename_axis(["state", "action"]).swaplevel(),
            rows,
            self.make_series(values).to_dict(),
        ]


@pytest.fixture(
    params=[
        pytest.param((kind, seed), marks=[pytest.mark.slow] if seed else [])
        for kind in STATE_LABELS
        for seed in range(4)
    ],
    ids=str,
)
def case(request):
    return Case(*request.param)


def assert_models_equal(actual, expected):
    for name in ("start", "ends", "next_state", "prob", "reward"):
        assert getattr(actual, name) == pytest.approx(getattr(expected, name), rel=1e-14, abs=0)


def test_from_matrices_is_invariant(case):
    frames = [case.make_frame(matrix, case.states) for matrix in case.transitions]
    ends = case.make_series([False, False, False, True])
    for transitions in (frames, dict(reversed(list(zip(case.actions, frames, strict=True))))):
        for rewards in case.list_table_forms(case.table):
            start = case.make_series(case.start)
            model = mdp_gym.from_matrices(
                transitions,
                rewards,
                start=start,
                ends=ends,
                measures={"m": rewards},
                **case.options,
            )
            assert_models_equal(model, case.model)
            assert model.measures["m"].tolist() == model.reward.tolist()
    model = mdp_gym.from_matrices(
        transitions,
        rewards=case.make_frame(case.table, case.actions),
        action_axis=0,
        start=start,
        ends=ends,
    )
    assert solve(model).start_value == pytest.approx(solve(case.model).start_value)


def test_from_arrays_is_invariant(case):
    model = case.model
    columns = [*model.compute_outcome_sources(), model.next_state, model.prob, model.reward]
    *series, measure = (
        pd.Series(column).sample(frac=1, random_state=case.rng)
        for column in [*columns, model.reward]
    )
    start = case.make_series(case.start, range(4))
    ends = case.make_series(model.ends, range(4))
    shuffled = mdp_gym.from_arrays(*series, start=start, ends=ends, measures={"m": measure})
    assert solve(shuffled).start_value == pytest.approx(solve(model).start_value)
    assert shuffled.measures["m"].tolist() == shuffled.reward.tolist()


def test_model_methods_are_invariant(case):
    model = case.model
    blank = model.with_reward(np.zeros((4, 3))).with_start(case.states[0])
    for table in case.list_table_forms(case.table):
        assert blank.with_reward(table).reward.tolist() == model.reward.tolist()
        assert blank.with_measures(m=table).measures["m"].tolist() == model.reward.tolist()
    for start in case.list_vector_forms(case.start):
        assert blank.with_start(start).start == pytest.approx(case.start)
        assert replace(blank, start=start).start == pytest.approx(case.start)
    for values in case.list_vector_forms(case.values):
        assert blank.with_reward(values).mean_reward == pytest.approx(case.values[:3].repeat(3))
    column = model.to_frame().reward.sample(frac=1, random_state=case.rng)
    assert blank.with_reward(column).reward.tolist() == model.reward.tolist()
    assert replace(blank, reward=column).reward.tolist() == model.reward.tolist()


def test_value_arguments_are_invariant(case):
    model = case.model
    q_values = mdp_agents.q_values(model, case.values)
    start_value = solve(model, horizon=2, terminal_values=case.values).start_value
    for values in case.list_vector_forms(case.values):
        assert mdp_agents.q_values(model, values).tolist() == q_values.tolist()
        assert solve(model, horizon=2, terminal_values=values).start_value == start_value
    for q_table in case.list_table_forms(case.table):
        actions = mdp_agents.greedy_policy(model, q_table).table
        assert actions[:3].tolist() == case.table.argmax(axis=1)[:3].tolist()


@pytest.mark.slow
def test_policies_are_invariant(case):
    model = case.model
    probabilities = case.rng.dirichlet(np.ones(3), 4)
    expected = score(model, probabilities).value
    frame, nested, _, _, pairs, rows, _ = case.list_table_forms(probabilities)
    policies = [frame, pairs, rows, rows.__getitem__]
    policies += [mdp_agents.labelled_policy(model, rule) for rule in (frame, nested, pairs)]
    for policy in policies:
        assert score(model, policy).value == pytest.approx(expected)
    episodes = [mdp_agents.rollout(model, policy, seed=1) for policy in (frame, probabilities)]
    assert episodes[0] == episodes[1]
    actions = case.rng.integers(3, size=4)
    series = case.make_series([case.actions[action] for action in actions])
    policy = mdp_agents.labelled_policy(model, series)
    assert score(model, policy).value == score(model, actions).value
    table = mdp_agents.TabularPolicy(case.make_series(actions, range(4))).table
    assert table.tolist() == actions.tolist()


@pytest.fixture
def model():
    return Case("text", 0).model


def test_named_records_are_matched_by_field(model):
    record = namedtuple("Start", "sick well")(0.25, 0.75)
    assert model.with_start(record).start.tolist() == [0.75, 0.25, 0, 0]
    frame = pd.DataFrame({"cure": [3.0] * 4, "wait": 1.0, "treat": 2.0})
    for table in (frame, frame.to_records(index=False), pa.table(frame)):
        assert model.with_reward(table).mean_reward == pytest.approx([1, 2, 3] * 3)


def test_index_levels_are_matched_by_field_name():
    index = pd.MultiIndex.from_tuples([(0, 1)], names=["y", "x"])
    start = pd.Series([1.0], index)
    options = {"states": {"x": range(2), "y": range(2)}, "actions": [0], "events": [0]}
    model = mdp_gym.from_function(lambda state, *_: (state, 1, 0), start=start, **options)
    copy = mdp_gym.from_transitions(model.to_frame(), start=start)
    for result in (model, model.with_start(start), copy):
        assert result.states[result.start.argmax()] == (1, 0)


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        ({"well": 1, "sick": 1, "wors": 1}, "unknown state 'wors'"),
        ({"well": 1, "sick": 1}, "no value for state 'worse'"),
        (pd.Series([1, 1, 1, 1], ["well", "sick", "worse", "well"]), "several entries for 'well'"),
        (pd.DataFrame(1, ACTION_LABELS["text"], STATE_LABELS["text"]), "unknown state 'wait'"),
        (np.ma.masked_equal(np.arange(12).reshape(4, 3), 4), "state 'sick', action 'treat'"),
        ({"well": [1, 2]}, "shape"),
    ],
)
def test_unmatched_entry_is_named(model, reward, message):
    with pytest.raises(ModelError, match=message):
        model.with_reward(reward)


def test_masked_column_raises():
    with pytest.raises(ModelError, match="reward has masked"):
        mdp_gym.from_arrays([0], [0], [0], [1], np.ma.masked_all(1), start=0)


def test_default_index_is_not_read_as_shifted_labels(tram):
    with pytest.raises(ValueError, match="unknown state 0"):
        score(tram, pd.Series([0] * 10))


def test_series_of_integers_that_could_be_labels_or_indices_raises():
    case = Case("shifted", 0)
    with pytest.raises(ValueError, match="either labels or indices"):
        score(case.model, case.make_series([1, 2, 1, 2]))


def test_q_table_is_matched_by_observation():
    env = mdp_gym.explore(gym.make("Blackjack-v1"))
    solution = solve(env)
    observations = env.unwrapped.space_mapping.observation_labels[::-1]
    q_table = {observation: solution.q_values_of(observation) for observation in observations}
    assert score(env, mdp_agents.greedy_policy(env, q_table)).regret == 0


def test_to_frame_round_trips_forced_terminations():
    model = mdp_gym.from_env(gym.make("Taxi-v4"), discount=0.9).with_measures(
        moves=lambda _, action, __: action < 4
    )
    options = {"start": dict(enumerate(model.start)), "ends": np.flatnonzero(model.ends).tolist()}
    copy = mdp_gym.from_transitions(model.to_frame(), measures=["moves"], discount=0.9, **options)
    assert_models_equal(copy, model)
    assert copy.terminated.tolist() == model.terminated.tolist()
    assert copy.measures["moves"].tolist() == model.measures["moves"].tolist()


def test_axes_named_from_and_to_are_matched_by_name():
    matrix = pd.DataFrame([[0.9, 0.4], [0.1, 0.6]]).rename_axis(index="to", columns="from")
    model = mdp_gym.from_matrices([matrix], [1.0, 0.0], action_axis=0, discount=0.9)
    assert mdp_agents.solve(model).value_of(0) == pytest.approx(92 / 11)
