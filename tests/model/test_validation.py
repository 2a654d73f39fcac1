"""Tests of the validation of outcome rows."""

import math
import pickle

import numpy as np
import pytest
from examples import build_model

from mdp_gym import ModelError
from mdp_gym.validation import NoActionError, ProbabilitySumError, RowError


def test_float32_probabilities_are_normalized():
    model = build_model(*[("a", "x", "end", np.float32(1 / 3), 1)] * 3)
    assert math.fsum(model.prob) == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("a", "x", "end", 0.9, 0), "state 'a', action 'x': probabilities sum to 0.9"),
        (("a", "x", "end", -1, 0), "probability -1"),
        (("a", "x", "end", math.nan, 0), "probability nan"),
        (("a", "x", "end", 1, math.inf), "reward inf"),
        (("a", "x", "end", 1, math.nan), "reward nan"),
        (("a", "x", "end", "one", 0), "prob must contain only numbers"),
        (("a", "x", "edn", 1, 0), "state 'edn': it has no action"),
        (("a", "x", ["end"], 1, 0), "hashable"),
        (("a", "x", "end", 1), "row 0"),
    ],
)
def test_invalid_row_is_rejected(row, message):
    with pytest.raises(ModelError, match=message):
        build_model(row)


@pytest.mark.parametrize(
    ("row", "error_type", "expected_fields"),
    [
        (("a", "x", "end", 1, math.inf), RowError, {"state": "a", "action": "x"}),
        (("a", "x", "end", 0.5, 0), ProbabilitySumError, {"state": "a", "total": 0.5}),
        (("a", "x", "edn", 1, 0), NoActionError, {"state": "edn", "action": None}),
    ],
)
def test_row_error_fields_survive_pickling(row, error_type, expected_fields):
    with pytest.raises(error_type) as raised:
        build_model(row)
    raised.value.location = "model.csv, line 2"
    error = pickle.loads(pickle.dumps(raised.value))
    assert type(error) is error_type
    assert str(error) == str(raised.value)
    assert {name: getattr(error, name) for name in expected_fields} == expected_fields
