"""Tests of the behavior that the CSV, workbook, Parquet and DataFrame readers share."""

import pandas as pd
import pytest
from commute_table import COMMUTE_FRAME, assert_is_commute_model, build_frame

from mdp_agents import solve
from mdp_gym import ModelError


@pytest.mark.parametrize("column_name", ["done", "Terminated"])
@pytest.mark.parametrize(
    ("false_cell", "true_cell"), [(False, True), (0, 1), ("no", "Yes"), (None, "x")]
)
def test_terminated_column(read_frame, column_name, false_cell, true_cell):
    frame = build_frame(
        [("a", "go", "a", 0.75, 1), ("a", "go", "a", 0.125, 1), ("a", "go", "out", 0.125, 1)]
    )
    frame[column_name] = [false_cell, true_cell, true_cell]
    assert solve(read_frame(frame, ends=[])).start_value == pytest.approx(4)
    model_without_flags = read_frame(frame, ends=["out"], ignore=[column_name])
    assert solve(model_without_flags).start_value == pytest.approx(8)


@pytest.mark.parametrize(
    "column_name",
    ["Revenue", "Penalty", "Action cost", "duration", "waitTime", "Fee ($)", "truncated"],
)
def test_unused_numeric_column_must_be_ignored_or_measured(read_frame, column_name):
    values = list(range(len(COMMUTE_FRAME)))
    frame = COMMUTE_FRAME.assign(**{column_name: values})
    with pytest.raises(ModelError, match=column_name.split(" (")[0]):
        read_frame(frame)
    assert_is_commute_model(read_frame(frame, ignore=[column_name]))
    model = read_frame(frame, measures=[column_name])
    assert_is_commute_model(model)
    assert sorted(model.measures[column_name]) == values


def test_cost_column_as_measure(read_frame):
    assert_is_commute_model(read_frame(COMMUTE_FRAME.assign(Cost=2), measures=["cost"]))
    cost_only_frame = COMMUTE_FRAME.assign(cost=-COMMUTE_FRAME.reward).drop(columns="reward")
    model = read_frame(cost_only_frame, measures="cost")
    assert model.measures["cost"].tolist() == (-model.reward).tolist()


def test_unknown_measure_column_is_rejected(read_frame):
    with pytest.raises(ModelError, match="'fuel' matches 0"):
        read_frame(COMMUTE_FRAME, measures=["fuel"])


@pytest.mark.parametrize(
    "column_names",
    [
        ["s", "a", "s\u2032", "T(s,a,s')", "R(s,a,s')"],
        ["State", "Action", "Next state", "P(s'|s,a)", "Immediate reward"],
    ],
)
def test_textbook_column_names(read_frame, column_names):
    assert_is_commute_model(read_frame(COMMUTE_FRAME.set_axis(column_names, axis=1)))


def test_percentage_and_cost_columns(read_frame):
    frame = COMMUTE_FRAME.assign(
        probability=100 * COMMUTE_FRAME.probability, reward=-COMMUTE_FRAME.reward
    )
    names = {"probability": "Probability (%)", "reward": "Expected cost"}
    assert_is_commute_model(read_frame(frame.rename(columns=names)))
    assert_is_commute_model(read_frame(COMMUTE_FRAME.rename(columns={"probability": "Chance %"})))


def test_dash_is_zero(read_frame):
    frame = COMMUTE_FRAME.assign(reward=["-", "\u2013", "$ -", 0, 0, 0, 0])
    assert not read_frame(frame).reward.any()


@pytest.mark.parametrize(
    "footer_rows",
    [
        [["Total", None, None, 5, -1600]],
        [[None, None, "Sum", 5, -1600], [None] * 5, ["Source: our own timings", *[None] * 4]],
    ],
)
def test_footer_rows_are_dropped(read_frame, footer_rows):
    assert_is_commute_model(read_frame(pd.concat([COMMUTE_FRAME, build_frame(footer_rows)])))


def test_incomplete_last_row_is_rejected(read_frame):
    incomplete_row = build_frame([["home", "taxi", None, None, None]])
    with pytest.raises(ModelError, match="is empty"):
        read_frame(pd.concat([COMMUTE_FRAME, incomplete_row]))


def test_error_identifies_transition_matrix(read_frame):
    matrix = pd.DataFrame({"from": ["new", "worn"], "new": [0.9, 0.0], "worn": [0.1, 1.0]})
    with pytest.raises(ModelError, match="transition matrix"):
        read_frame(matrix)


def test_error_identifies_rounded_probabilities(read_frame):
    frame = build_frame([("a", "go", "office", 0.333, reward) for reward in range(3)])
    with pytest.raises(ModelError, match=r"rounded.*1/3"):
        read_frame(frame)
