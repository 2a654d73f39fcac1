"""Tests of `from_arrays`."""

import pytest
from examples import get_model_contents
from hypothesis import given, settings
from hypothesis import strategies as st
from indexed_rows import INDEXED_ROWS, build_indexed_model

import mdp_gym
from mdp_gym import ModelError

ROW_FROM_TERMINAL_STATE = (2, 0, 0, 0.3, 9.0)
ROW_WITH_ZERO_PROBABILITY = (0, 1, 1, 0.0, 9.0)


def get_sorted_contents(model):
    *attributes, outcomes_by_choice = get_model_contents(model)
    return attributes, {choice: sorted(outcomes) for choice, outcomes in outcomes_by_choice.items()}


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.permutations([*INDEXED_ROWS, ROW_FROM_TERMINAL_STATE, ROW_WITH_ZERO_PROBABILITY]))
def test_row_order_and_dropped_rows_have_no_effect(rows):
    expected = get_sorted_contents(build_indexed_model())
    assert get_sorted_contents(build_indexed_model(rows)) == expected
    assert get_sorted_contents(mdp_gym.from_transitions(rows, start=0, ends=[2])) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 3}, "unknown state 3"),
        ({"start": {0: 0.5}}, "sum to 0.5"),
        ({"start": [1, 0]}, "3 states"),
        ({"ends": [10**12]}, "too much memory"),
        ({"ends": [-1]}, "nonnegative integers"),
        ({"discount": 1.5}, "discount"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(ModelError, match=message):
        build_indexed_model(**options)
