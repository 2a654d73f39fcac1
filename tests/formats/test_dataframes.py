"""Tests of `from_transitions` with DataFrames and dictionaries."""

import numpy as np
import pandas as pd
import pytest
from commute_table import COMMUTE_FRAME, assert_is_commute_model, build_frame
from examples import PROJECT_ROOT, get_model_contents

from mdp_agents import solve
from mdp_gym import ModelError, from_transitions, read_csv


@pytest.mark.parametrize(
    "table",
    [
        COMMUTE_FRAME,
        COMMUTE_FRAME[COMMUTE_FRAME.columns[::-1]].assign(note=np.nan),
        COMMUTE_FRAME.set_index(["state", "action"]),
        COMMUTE_FRAME.astype(str),
        COMMUTE_FRAME.astype({"state": "category"}).convert_dtypes(),
        COMMUTE_FRAME.assign(cost=-COMMUTE_FRAME.reward).drop(columns="reward"),
        *map(COMMUTE_FRAME.to_dict, ["records", "list", "dict", "series"]),
    ],
)
def test_equivalent_tables_give_same_model(table):
    assert_is_commute_model(from_transitions(table, start="home", ends=["office"]))


def test_rows_of_empty_strings_or_missing_values_are_dropped():
    frame = build_frame([["a", "go", "b", 1, -2], ["", "", "", None, None], [None] * 5])
    assert solve(from_transitions(frame, start="a", ends=["b"])).start_value == -2


def test_fraction_strings_are_parsed():
    path = PROJECT_ROOT / "docs" / "inventory.csv"
    model = from_transitions(pd.read_csv(path), start=0)
    assert get_model_contents(model) == get_model_contents(read_csv(path))


def test_numeric_string_matches_numeric_label():
    frame = pd.DataFrame({"s": [1, 2], "a": "go", "to": ["2", "end"], "p": 1, "r": 3})
    assert solve(from_transitions(frame, start=1, ends=["end"])).value_of(1) == 6


def test_error_reports_index_label_of_row():
    frame = COMMUTE_FRAME.assign(state=COMMUTE_FRAME.state.mask(COMMUTE_FRAME.index == 3))
    with pytest.raises(ModelError, match="DataFrame, row 3: the state is empty"):
        from_transitions(frame[::-1], start="home")


def test_nested_dictionary_is_rejected():
    with pytest.raises(ModelError, match="no column for"):
        from_transitions({"home": {"bus": [(1, "office", -1)]}}, start="home")


@pytest.mark.parametrize("missing_value", [np.nan, None])
def test_missing_action_is_rejected(missing_value):
    records = COMMUTE_FRAME.to_dict("records")
    records[0]["action"] = missing_value
    with pytest.raises(ModelError, match="row 0: the action is empty"):
        from_transitions(records, start="home", ends=["office"])
