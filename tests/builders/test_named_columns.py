"""Tests of `from_transitions` with records, Series, masked arrays and Arrow tables."""

import sqlite3
from collections import namedtuple
from contextlib import closing
from dataclasses import make_dataclass

import numpy as np
import pandas as pd
import pyarrow
import pytest
from commute_table import COMMUTE_FRAME, assert_is_commute_model

from mdp_gym import ModelError, from_transitions

REVERSED_FRAME = COMMUTE_FRAME[COMMUTE_FRAME.columns[::-1]]
RECORDS = COMMUTE_FRAME.to_dict("records")
TUPLES = list(COMMUTE_FRAME.itertuples(index=False, name=None))
CHAIN = {"state": [0, 1], "action": [0, 0], "next_state": [1, 2], "p": [1, 1], "reward": [1, 20]}


def build_commute_model(table, **options):
    return from_transitions(table, **{"start": "home", "ends": ["office"]} | options)


@pytest.mark.parametrize(
    "table",
    [
        list(REVERSED_FRAME.itertuples()),
        list(REVERSED_FRAME.itertuples(index=False)),
        [*COMMUTE_FRAME[:3].itertuples(index=False), *REVERSED_FRAME[3:].itertuples(index=False)],
        list(map(namedtuple("Row", "here move there weight gain")._make, TUPLES)),
        [make_dataclass("Row", REVERSED_FRAME.columns)(**record) for record in RECORDS],
        [row for _, row in REVERSED_FRAME.iterrows()],
        REVERSED_FRAME.to_records(index=False),
        list(REVERSED_FRAME.to_records(index=False)),
        COMMUTE_FRAME.set_index("action"),
        COMMUTE_FRAME.set_axis(pd.Index([17, 4, 9, 30, 2, 8, 5], name="ticket")),
        COMMUTE_FRAME.assign(tags=[["a", "b"]] * 7, info=[{}] * 7),
        COMMUTE_FRAME.set_index("state", drop=False),
        pyarrow.table(REVERSED_FRAME),
        pyarrow.record_batch(COMMUTE_FRAME.astype({"state": "category"})),
        pyarrow.concat_tables([pyarrow.Table.from_pylist([record]) for record in RECORDS]),
        {name: pyarrow.array(column) for name, column in COMMUTE_FRAME.items()},
    ],
)
def test_named_fields_are_read_by_name(table):
    assert_is_commute_model(build_commute_model(table))


@pytest.mark.parametrize("normalize", [False, True])
def test_result_of_value_counts(normalize):
    log = pd.DataFrame({"state": "a", "next_state": ["a", "a", "a", "b"]})
    model = from_transitions(log.value_counts(normalize=normalize), start="a", ends=["b"])
    assert model.prob.tolist() == [0.75, 0.25]


@pytest.mark.parametrize("vector", [(1, 2), [1, 2], np.ones(2)])
def test_unread_column_of_vectors_is_rejected(vector):
    with pytest.raises(ModelError, match="'objectives' holds amounts"):
        from_transitions(CHAIN | {"objectives": [vector] * 2}, start=0, ends=[2])


def test_sqlite_rows():
    with closing(sqlite3.connect(":memory:")) as connection:
        REVERSED_FRAME.to_sql("outcomes", connection, index=False)
        connection.row_factory = sqlite3.Row
        assert_is_commute_model(build_commute_model(connection.execute("select * from outcomes")))


def test_measures_of_named_tuple_are_read_by_name():
    rows = COMMUTE_FRAME.assign(fuel=1, fare=2).itertuples(index=False)
    model = build_commute_model(rows, measures=["fare", "fuel"])
    assert (model.measures["fuel"][0], model.measures["fare"][0]) == (1, 2)


def test_partly_recognized_fields_in_another_order_are_rejected():
    rows = map(namedtuple("Row", "state action next_state reward weight")._make, TUPLES)
    with pytest.raises(ModelError, match="no column for probability"):
        build_commute_model(rows)


@pytest.mark.parametrize("convert", [pd.Series, pd.Series.to_dict])
@pytest.mark.parametrize("seed", range(3))
def test_columns_are_aligned_by_index(convert, seed):
    generator = np.random.default_rng(seed)
    columns = {
        name: convert(column if name == "state" else column.sample(frac=1, random_state=generator))
        for name, column in COMMUTE_FRAME.items()
    }
    assert_is_commute_model(build_commute_model(columns))


@pytest.mark.parametrize("index", [[0, 7], [1, 1]])
def test_columns_with_other_index_are_rejected(index):
    columns = dict(pd.DataFrame(CHAIN).items()) | {"reward": pd.Series([1, 20], index)}
    with pytest.raises(ModelError, match="reward"):
        from_transitions(columns, start=0, ends=[2])


@pytest.mark.parametrize(
    "column",
    [np.ma.array([1, -999], mask=[0, 1]), [1, np.ma.masked], [1, pd.NA], pyarrow.array([1, None])],
)
@pytest.mark.parametrize("role", ["reward", "action"])
def test_masked_cell_is_empty(role, column):
    with pytest.raises(ModelError, match=f"row 1: the {role} is empty"):
        from_transitions(CHAIN | {role: column}, start=0, ends=[2])


def test_masked_matrix_is_rejected():
    rows = np.ma.masked_equal(pd.DataFrame(CHAIN).to_numpy(), 20)
    with pytest.raises(ModelError, match="row 1 has a masked cell"):
        from_transitions(rows, start=0, ends=[2])


def test_start_and_ends_as_series():
    start = pd.Series({1: 0.75, 0: 0.25})
    model = from_transitions(CHAIN, start=start, ends=pd.Series({2: True, 1: False, 0: False}))
    assert model.start.tolist() == [0.25, 0.75, 0]
    assert model.ends.tolist() == [False, False, True]
    with pytest.raises(ModelError, match="boolean mask"):
        from_transitions(CHAIN, start=0, ends=np.array([False, False, True]))
