"""Tests of `columns=`, signs in headers, counts, Markov chains and labels of several columns."""

import numpy as np
import pandas as pd
import pytest
from commute_table import COMMUTE_FRAME, assert_is_commute_model

import mdp_gym
from mdp_agents import solve
from mdp_gym import ModelError

COUNTS = pd.DataFrame(
    {"state": "well", "next_state": ["well", "dead"], "count": [30, 10], "reward": 1}
)
MACHINE = pd.DataFrame(
    [(0, "new", "run", 1, "new", 1, 5), (1, "new", "run", 1, "worn out", 1, 2)],
    columns=["age", "Wear level", "action", "next_age", "Wear level next", "p", "reward"],
)


def test_columns_assigns_roles(read_frame):
    frame = COMMUTE_FRAME.set_axis(["stage", "arm", "s", "p", "QALY"], axis=1).assign(cost=2)
    columns = {"state": "stage", "action": "arm", "next_state": "s", "reward": "qaly"}
    with pytest.raises(ModelError, match="'cost' holds amounts"):
        read_frame(frame, columns=columns)
    model = read_frame(frame, columns=columns, measures=["cost"])
    assert_is_commute_model(model)
    assert set(model.measures["cost"]) == {2}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"QALY": "reward"}, "The roles are state, action"),
        ({"reward": "QALY"}, r"no column for reward \('QALY'\)"),
        ({"action": "arm"}, r"no column for action \('arm'\)"),
        ({"cost": "Kosten"}, r"no column for cost \('Kosten'\)"),
        ({"reward": ["a", "b"]}, "one column for reward"),
        ({"reward": "a", "cost": "b"}, "both reward and cost"),
        ({"state": "a", "next_state": "a"}, "only once"),
        ({"state": ["a", "b"], "next_state": "c"}, "as many columns"),
        ({"state": ["state", "action"]}, "no column for next_state.action"),
    ],
)
def test_invalid_columns_argument(columns, message):
    with pytest.raises(ModelError, match=message):
        mdp_gym.from_transitions(COMMUTE_FRAME, start="home", columns=columns)


@pytest.mark.parametrize(
    ("name", "sign", "role"),
    [
        ("-cost", 1, None),
        ("\u2212 Cost ($)", 1, None),
        ("-reward", -1, None),
        ("expected-cost", -1, None),
        ("Kosten", -1, "cost"),
        ("cost", -1, "reward"),
        ("cost (negative)", 1, "reward"),
        ("cost [-]", -1, "cost"),
    ],
)
def test_sign_of_reward_column(read_frame, name, sign, role):
    frame = COMMUTE_FRAME.drop(columns="reward").assign(**{name: sign * COMMUTE_FRAME.reward})
    assert_is_commute_model(read_frame(frame, columns=role and {role: name}))


@pytest.mark.parametrize("name", ["cost (negative)", "cost (-)", "cost (x -1)"])
def test_ambiguous_sign_is_rejected(read_frame, name):
    with pytest.raises(ModelError, match=r"sign of column .* is ambiguous"):
        read_frame(COMMUTE_FRAME.rename(columns={"reward": name}))


def test_markov_chain_from_counts(read_frame):
    model = read_frame(COUNTS, ends=["dead"])
    assert model.actions == (0,)
    assert solve(model).start_value == pytest.approx(4)
    assert not read_frame(COUNTS.drop(columns="reward"), ends=["dead"]).reward.any()


def test_counts_are_normalized_per_action(read_frame):
    frame = COMMUTE_FRAME.assign(probability=[3, 75, 25, 1e12, 7, 1, 0.5])
    frame.loc[len(frame)] = ["home", "never observed", "nowhere", 0, 100]
    assert_is_commute_model(read_frame(frame.rename(columns={"probability": "count"})))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (COUNTS.assign(count=[3, -1]), "count -1.* nonnegative"),
        (COUNTS.assign(count=0), "every count is 0"),
        (COUNTS.assign(treatment=["wait", "operate"]), "'treatment' would be pooled"),
        (COUNTS.assign(action=["wait", "Wait"]), "only in case"),
        (COUNTS.assign(state=["well", "well."]), "final punctuation"),
        (COUNTS.drop(columns="count").assign(p=1), "read as a Markov chain"),
        (COUNTS.assign(p=0.5), "'p' and 'count'"),
        (pd.concat([COUNTS, COUNTS[:1].assign(next_state="All", count=40)]), "sum of the other"),
    ],
)
def test_invalid_counts(read_frame, frame, message):
    with pytest.raises(ModelError, match=message):
        read_frame(frame, ends=["dead"])


def test_count_does_not_establish_decimal_point(tmp_path):
    path = tmp_path / "model.csv"
    path.write_text("from;to;count;reward\na;a;1.500;1\na;b;500;1\n")
    with pytest.raises(ModelError, match="thousands or decimals"):
        mdp_gym.read_csv(path, ends=["b"])


@pytest.mark.parametrize(
    "next_state", [None, ["next_age", "Wear level next"], ["Wear level next", "next_age"]]
)
def test_state_of_several_columns(read_frame, next_state):
    columns = {"state": ["age", "Wear level"]} | ({"next_state": next_state} if next_state else {})
    model = read_frame(MACHINE, columns=columns, start=(0, "new"), ends=[(1, "worn out")])
    assert model.states[-1]._asdict() == {"age": 1, "Wear_level": "worn out"}
    assert solve(model).value_of((0, "new")) == 7


def test_dotted_column_names_are_fields(read_frame, tmp_path):
    names = ["state.id", "state.wear", "action.kind", "next_state.id", "next_state.wear", "p", "r"]
    model = read_frame(MACHINE.set_axis(names, axis=1), start=(0, "new"), ends=[(1, "worn out")])
    mdp_gym.save(model, tmp_path / "model.npz")
    loaded = mdp_gym.load(tmp_path / "model.npz")
    assert loaded.states[0]._asdict() == {"id": 0, "wear": "new"}
    assert loaded.actions[0].kind == "run"


def test_fields_may_differ_only_in_case():
    rows = [{"state.s": 0, "state.S": 1, "next_state.S": 3, "next_state.s": 2, "p": 1}]
    assert mdp_gym.from_transitions(rows, start=(0, 1), ends=[(2, 3)]).states == ((0, 1), (2, 3))


def test_dots_in_ordinary_column_names(read_frame):
    names = ["state.from", "action.id", "state.to", "prob", "reward"]
    assert_is_commute_model(read_frame(COMMUTE_FRAME.set_axis(names, axis=1)))


@pytest.mark.parametrize(
    ("role", "label"), [("state", "HOME"), ("action", "Bus"), ("next_state", "Home")]
)
def test_misspelled_label_is_named(read_frame, role, label):
    frame = COMMUTE_FRAME.copy()
    frame.loc[2, role] = label
    with pytest.raises(ModelError, match=f"{label!r}.* only in case"):
        read_frame(frame)


def test_order_of_rows_and_columns_does_not_change_values(read_frame):
    generator = np.random.default_rng(0)
    expected = solve(read_frame(COMMUTE_FRAME))
    for _ in range(5):
        frame = COMMUTE_FRAME.sample(frac=1, random_state=generator)
        actual = solve(
            read_frame(frame.sample(frac=1, axis=1, random_state=generator), start="home")
        )
        for state in expected.model.states:
            assert actual.value_of(state) == pytest.approx(expected.value_of(state))


def make_counts(source, target):
    rows = [(target, target, 30), (source, "dead", 5), (target, "dead", 10)]
    return pd.DataFrame(rows, columns=["state", "next_state", "count"]).assign(reward=1)


@pytest.mark.parametrize("source", ["wel", "welll", "wlel", "wrll"])
def test_misspelled_source_in_counts_is_rejected(source):
    with pytest.raises(ModelError, match=f"{source!r}.*misspelling of 'well'"):
        mdp_gym.from_transitions(make_counts(source, "well"), start="well", ends=["dead"])


@pytest.mark.parametrize(
    ("source", "target"), [("AAA", "AA"), ("Aaa", "Baa"), ("age1", "age2"), ("stage I", "stage II")]
)
def test_similar_codes_in_counts_are_distinct(source, target):
    model = mdp_gym.from_transitions(make_counts(source, target), start=target, ends=["dead"])
    assert solve(model).start_value == pytest.approx(4)


def test_similar_source_is_accepted_as_start_or_with_zero_count():
    frame = make_counts("wall", "well")
    model = mdp_gym.from_transitions(frame, start="wall", ends=["dead"])
    assert solve(model).start_value == pytest.approx(1)
    frame.loc[3] = ["well", "wall", 0, 1]
    model = mdp_gym.from_transitions(frame, start="well", ends=["dead"])
    assert solve(model).start_value == pytest.approx(4)


def test_mixed_currencies_are_rejected():
    with pytest.raises(ModelError, match=r"'£5' is in £.*one currency"):
        mdp_gym.from_transitions(COUNTS.assign(reward=["$5", "£5"]), start="well", ends=["dead"])


@pytest.mark.parametrize("action_axis", [0, 1])
@pytest.mark.parametrize("column_level", [None, "state", "action", "next_state"])
def test_from_matrices_takes_labels_from_named_levels(action_axis, column_level):
    rows = [(1, 2, 2, 0.75), (1, 2, 1, 0.25), (2, 2, 1, 1.0)]
    frame = pd.DataFrame(rows, columns=["action", "state", "next_state", "p"])
    table = frame.set_index(["next_state", "action", "state"])["p"]
    if column_level:
        table = table.unstack(column_level, fill_value=0)
    model = mdp_gym.from_matrices(table, {2: 1}, action_axis=action_axis, start=2, ends=[1])
    assert solve(model).start_value == pytest.approx(4)
